//! The SQL functions, one a file with its reference text.

mod chance;
mod channel;
mod channels;
mod choice;
mod clipped_fraction;
mod cmvn;
mod crop;
mod decode_audio;
mod frames;
mod holdout;
mod log_mel;
mod loudness;
mod mfcc;
mod mono;
mod normalize;
mod pad;
mod peak;
mod pick;
mod planner;
mod preemphasis;
mod quantize;
mod resample;
mod rms_db;
mod sample_rate;
mod seconds;
mod segment;
mod spectral;
mod spectrogram;
mod to_list;
mod trim_silence;
mod uniform;
mod uniform_int;
mod windows;

pub(crate) use pick::Choices;

use crate::Function;

/// Every function, in the order of the reference within its group.
pub static FUNCTIONS: &[&Function] = &[
    // Read
    &decode_audio::DECODE_AUDIO,
    &segment::SEGMENT,
    &windows::WINDOWS,
    &pick::PICK,
    // Shape
    &mono::MONO,
    &channel::CHANNEL,
    &resample::RESAMPLE,
    &crop::CROP,
    &pad::PAD,
    &trim_silence::TRIM_SILENCE,
    &preemphasis::PREEMPHASIS,
    &normalize::NORMALIZE,
    // Features
    &spectrogram::SPECTROGRAM,
    &log_mel::LOG_MEL,
    &mfcc::MFCC,
    &cmvn::CMVN,
    // Augment
    // Chance
    &uniform::UNIFORM,
    &uniform_int::UNIFORM_INT,
    &choice::CHOICE,
    &chance::CHANCE,
    // Split
    &holdout::HOLDOUT,
    // Measure
    &seconds::SECONDS,
    &frames::FRAMES,
    &sample_rate::SAMPLE_RATE,
    &channels::CHANNELS,
    &peak::PEAK,
    &rms_db::RMS_DB,
    &loudness::LOUDNESS,
    &clipped_fraction::CLIPPED_FRACTION,
    &to_list::TO_LIST,
    // Store
    &quantize::QUANTIZE,
    // Internal
    &crop::CROP_ROOM,
    &crop::HOP_SECONDS,
    &pick::DECODE_ONCE,
    &planner::AUDIO_FILE,
    &planner::ROW_KEY,
    &to_list::AXES,
];

/// The function of that name.
pub fn find_function(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().copied().find(|function| function.name == name)
}

/// The function that the user wrote, which an internal one speaks for in errors and timings.
pub(crate) fn written_name(name: &'static str) -> &'static str {
    match name {
        "__crop_room" | "__hop_seconds" => "crop",
        "__decode_once" => "pick",
        "__audio_file" => "decode_audio",
        "__axes" => "to_list",
        other => other,
    }
}
