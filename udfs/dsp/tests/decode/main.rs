//! Tests of `AudioReader`, on files that are written by hand or by ffmpeg and sox.

mod damage;
mod fallback;
mod formats;
mod malformed;
mod mp3;
mod mutation;
mod recorders;
mod segments;
mod support;
mod timeline;
mod trimming;
mod wav_headers;
