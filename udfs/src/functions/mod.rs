//! The SQL functions, one per file, each with its text for the function reference.

mod add_noise;
mod bin_pack;
mod bin_stats;
mod chance;
mod channel;
mod channels;
mod choice;
mod class_index;
mod clip;
mod clipped_fraction;
mod cmvn;
mod codec;
mod concatenate;
mod crop;
mod decode_audio;
mod equalize;
mod error_rates;
mod formant_shift;
mod frame_labels;
mod frames;
mod gain;
mod holdout;
mod log_mel;
mod loudness;
mod mfcc;
mod mix;
mod mono;
mod normalize;
mod pad;
mod parts;
mod peak;
mod pick;
mod pick_own;
mod pick_where;
mod pitch;
mod pitch_shift;
mod planner;
mod preemphasis;
mod quantize;
mod require;
mod resample;
mod reverb;
mod rms_db;
mod sample_rate;
mod seconds;
mod segment;
mod shift;
mod sound_spans;
mod spec_augment;
mod spectral;
mod spectrogram;
mod speed;
mod split_key;
mod split_on_spans;
mod time_stretch;
mod to_list;
mod to_tensor;
mod trim_silence;
mod uniform;
mod uniform_int;
mod white_noise;
mod windows;
mod yingram;

pub use bin_pack::window_udf;
pub(crate) use decode_audio::DECODE_AUDIO;
pub(crate) use parts::converted_format;
pub(crate) use to_tensor::TO_TENSOR;

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

use crate::function::{Merge, Udf};
use crate::{Context, Definition};

/// Every built-in function. Within a group, this is the order in the function reference.
pub static FUNCTIONS: &[&Definition] = &[
    // Read
    &decode_audio::DECODE_AUDIO,
    &segment::SEGMENT,
    &windows::WINDOWS,
    &split_on_spans::SPLIT_ON_SILENCE,
    &split_on_spans::SPLIT_ON_SPANS,
    &pick::PICK,
    // Shape
    &mono::MONO,
    &channel::CHANNEL,
    &resample::RESAMPLE,
    &crop::CROP,
    &pad::PAD,
    &concatenate::CONCATENATE,
    &mix::MIX,
    &trim_silence::TRIM_SILENCE,
    &preemphasis::PREEMPHASIS,
    &normalize::NORMALIZE,
    // Features
    &spectrogram::SPECTROGRAM,
    &log_mel::LOG_MEL,
    &mfcc::MFCC,
    &pitch::PITCH,
    &yingram::YINGRAM,
    &cmvn::CMVN,
    // Augment
    &gain::GAIN,
    &shift::SHIFT,
    &white_noise::WHITE_NOISE,
    &add_noise::ADD_NOISE,
    &reverb::REVERB,
    &speed::SPEED,
    &time_stretch::TIME_STRETCH,
    &pitch_shift::PITCH_SHIFT,
    &formant_shift::FORMANT_SHIFT,
    &equalize::EQUALIZE,
    &clip::CLIP,
    &codec::CODEC,
    &spec_augment::SPEC_AUGMENT,
    // Label
    &class_index::CLASS_INDEX,
    &frame_labels::FRAME_LABELS,
    &to_tensor::TO_TENSOR,
    // Random
    &uniform::UNIFORM,
    &uniform_int::UNIFORM_INT,
    &choice::CHOICE,
    &chance::CHANCE,
    // Split
    &holdout::HOLDOUT,
    &split_key::SPLIT_KEY,
    &require::REQUIRE,
    &bin_pack::BIN_PACK,
    // Measure
    &seconds::SECONDS,
    &frames::FRAMES,
    &sample_rate::SAMPLE_RATE,
    &channels::CHANNELS,
    &peak::PEAK,
    &rms_db::RMS_DB,
    &loudness::LOUDNESS,
    &clipped_fraction::CLIPPED_FRACTION,
    &sound_spans::SOUND_SPANS,
    &to_list::TO_LIST,
    // Text
    &error_rates::WER,
    &error_rates::CER,
    // Aggregate
    &bin_stats::BIN_STATS,
    &error_rates::CORPUS_WER,
    &error_rates::CORPUS_CER,
    // Store
    &quantize::QUANTIZE,
    // Internal
    &crop::CROP_ROOM,
    &crop::HOP_SECONDS,
    &pick::DECODE_ONCE,
    &pick_own::PICK_OWN,
    &pick_own::CAN_PICK,
    &pick_where::PICKED,
    &pick_where::PICK_WHERE,
    &pick_where::CAN_PICK_WHERE,
    &planner::AUDIO_FILE,
    &planner::ROW_KEY,
    &to_list::AXES,
];

/// The aggregates that merge the results of the functions in [`Group::Aggregate`](crate::Group).
pub fn aggregates() -> impl Iterator<Item = AggregateUDF> {
    [&bin_stats::MERGE, &error_rates::MERGE_WORDS, &error_rates::MERGE_CHARACTERS]
        .into_iter()
        .map(Merge::udaf)
}

/// Looks up a built-in function by its SQL name.
pub fn find_function(name: &str) -> Option<&'static Definition> {
    FUNCTIONS.iter().copied().find(|function| function.name == name)
}

/// Every function, bound to a session's context and ready to register with DataFusion.
pub fn udfs(context: &Arc<Context>) -> impl Iterator<Item = ScalarUDF> {
    let built_in = FUNCTIONS.iter().map(|function| Udf::new(function, Arc::clone(context)));
    let users = context.functions().users().iter().map(|it| Udf::of_user(it, Arc::clone(context)));
    built_in.chain(users).map(ScalarUDF::from)
}
