//! Tests of `AudioReader`, on files that are written by hand or by ffmpeg and sox.

mod damage;
mod formats;
mod malformed;
mod mutation;
mod segments;
mod support;
mod trimming;
mod wav_headers;
