//! Makes a network's input from new audio: from a clip as validation did, or in overlapping pieces.

use wavefeed_dsp::Signal;
use wavefeed_models::Task;
use wavefeed_udfs::{Context, Elements, FunctionError, Step, TensorValue};

use super::pieces::Piece;
use super::record::TracedSignal;
use super::wave::{Wave, tensor};
use super::{Outcome, Refusal};

/// Anything longer is a recording and no clip, whatever the dataset held.
const LONGEST_CLIP: f64 = 60.0;

/// The most samples in a piece.
const LONGEST_PIECE: usize = 1 << 26;

/// Which channels the network hears.
#[derive(Clone, Copy)]
pub(super) enum Channels {
    Mean,
    /// This one, unless there is only one.
    One(usize),
    /// All of them, this many at a time.
    Groups(usize),
}

pub(super) struct FrontEnd {
    pub(super) channels: Channels,
    /// The rates that audio is converted to, in order, before the last of them.
    pub(super) earlier_rates: Vec<u32>,
    /// The rate of a piece.
    pub(super) rate: u32,
    /// The length of a piece: the fewest samples that fill the network's input.
    pub(super) samples: usize,
    /// The shape of the network's input.
    pub(super) shape: [usize; 3],
    clip_seconds: f64,
    clip_steps: Vec<Step>,
    piece_steps: Vec<Step>,
    context: Context,
}

pub(super) fn is(step: &Step, functions: &[&str]) -> bool {
    functions.contains(&step.function.as_str())
}

impl FrontEnd {
    /// `longest` is the seconds of the longest stored clip.
    pub(super) fn new(task: Task, input: &TracedSignal, longest: f64) -> Result<Self, Refusal> {
        let TracedSignal { name, shape, steps } = input;
        let channels = match steps.iter().find(|step| is(step, &["mono", "channel"])) {
            Some(step) => step.number("index").map_or(Channels::Mean, |it| Channels::One(it as _)),
            None if matches!(task, Task::Classify | Task::Embed) => Channels::Mean,
            None => Channels::Groups(shape[2]),
        };
        let resamples = steps.iter().filter(|step| is(step, &["resample"]));
        let mut earlier_rates: Vec<_> =
            resamples.filter_map(|step| Some(step.number("rate")? as u32)).collect();
        let rate = earlier_rates.pop().ok_or("its front end has no sample rate")?;
        check_order(steps)?;

        let fit = Step::new("crop", [("length", shape[0].into()), ("at", "start".into())]);
        let (mut piece_steps, crop) = for_pieces(steps, &fit);
        let unfit = || format!("the calls that lead to `{name}` do not give it from a waveform");
        let samples = least_samples(&piece_steps[..=crop], rate).ok_or_else(unfit)?;
        piece_steps.push(fit.clone());
        let mut clip_steps = [steps.as_slice(), &[fit]].concat();
        if !steps.iter().any(|step| is(step, &["mono", "channel"])) {
            clip_steps.insert(0, Step::new("mono", []));
        }
        let piece_seconds = samples as f64 / f64::from(rate);
        let front_end = Self {
            channels,
            earlier_rates,
            rate,
            samples,
            shape: *shape,
            clip_seconds: (2.0 * longest).max(piece_seconds).min(LONGEST_CLIP),
            clip_steps,
            piece_steps,
            context: Context::default(),
        };
        let group = front_end.group();
        let probe = (0..samples * group).map(|n| (n % 37) as f32 / 100.0).collect();
        front_end.of_piece(probe).map_err(|error| format!("{}: {error}", unfit()))?;
        Ok(front_end)
    }

    /// The channels in one input of the network.
    pub(super) fn group(&self) -> usize {
        if let Channels::Groups(channels) = self.channels { channels } else { 1 }
    }

    /// The seconds in this many samples of a piece.
    pub(super) fn seconds(&self, samples: usize) -> f64 {
        samples as f64 / f64::from(self.rate)
    }

    /// The input that validation would have made of this waveform, if it is short enough to be a
    /// clip like the dataset's.
    pub(super) fn of_clip(&self, wave: &mut Wave) -> Outcome<Option<Vec<f32>>> {
        let Some(Signal { samples, channels, rate }) = wave.if_within(LONGEST_CLIP)? else {
            return Ok(None);
        };
        let mut steps = self.clip_steps.clone();
        steps.retain(|step| channels > 1 || !is(step, &["channel"]));
        // The stored clips were measured after they were trimmed.
        let trimmed = steps.iter().rposition(|it| is(it, &["trim_silence"])).map_or(0, |at| at + 1);
        let clip = tensor(samples.to_vec(), channels, rate);
        let measured = Step::run(&steps[..trimmed], clip.clone(), &self.context).map_err(reject)?;
        let seconds = measured.shape[0] as f64 / f64::from(measured.rate.unwrap_or(rate));
        (seconds <= self.clip_seconds).then(|| self.input(&steps, clip)).transpose()
    }

    /// The input for a piece's samples, or for one group of its channels.
    pub(super) fn of_piece(&self, samples: Vec<f32>) -> Outcome<Vec<f32>> {
        self.input(&self.piece_steps, tensor(samples, self.group(), self.rate))
    }

    /// The inputs for several pieces of one channel, one after another.
    pub(super) fn of_pieces(&self, pieces: &[Piece]) -> Outcome<Vec<f32>> {
        let inputs = pieces.iter().map(|piece| self.of_piece(piece.audio.samples.clone()));
        Ok(inputs.collect::<Outcome<Vec<_>>>()?.concat())
    }

    fn input(&self, steps: &[Step], x: TensorValue) -> Outcome<Vec<f32>> {
        let x = Step::run(steps, x, &self.context).map_err(reject)?;
        let shape = [0, 1, 2].map(|axis| x.shape.get(axis).copied().unwrap_or(1));
        match x.values {
            Elements::Floats(values) if shape == self.shape => Ok(values),
            _ => Err(FunctionError::fatal(format!("it is {shape:?}, not {:?}", self.shape))),
        }
    }
}

pub(super) fn reject(error: impl ToString) -> FunctionError {
    FunctionError::reject(error)
}

/// Pieces are cut after the rate is changed, so the calls before that must not depend on the rate.
fn check_order(steps: &[Step]) -> Result<(), Refusal> {
    let last = steps.iter().rposition(|step| is(step, &["resample"])).unwrap_or(0);
    let mut has_rate = false;
    for step in &steps[..last] {
        has_rate |= is(step, &["resample"]);
        let is_timed =
            is(step, &["crop", "pad"]) && (has_rate || step.args.contains_key("seconds"));
        let any_rate =
            ["mono", "channel", "resample", "quantize", "gain", "normalize", "trim_silence"];
        if !is_timed && !is(step, &any_rate) {
            return Err(format!(
                "its front end calls {} before resample, where the result depends on the source's rate; resample first",
                step.function
            ));
        }
    }
    Ok(())
}

/// The steps for a piece, which has its rate, channels and place already, and the position of the
/// crop that sets its length. That is the last crop, or else `fit`.
fn for_pieces(steps: &[Step], fit: &Step) -> (Vec<Step>, usize) {
    let last = |function| steps.iter().rposition(|step| is(step, &[function]));
    let crop = last("crop").filter(|&crop| Some(crop) > last("resample"));
    let (before, from_crop) = steps.split_at(crop.unwrap_or(steps.len()));
    let is_kept = |step: &&Step| !is(step, &["channel", "resample", "trim_silence"]);
    let mut kept: Vec<_> =
        before.iter().filter(is_kept).filter(|step| !is(step, &["crop", "pad"])).cloned().collect();
    let position = kept.len();
    let mut crop = from_crop.first().unwrap_or(fit).clone();
    crop.args.insert("at".into(), "start".into());
    kept.push(crop);
    kept.extend(from_crop.iter().skip(1).filter(is_kept).cloned());
    (kept, position)
}

/// The fewest samples for which the last of these steps, a crop, adds no padding.
fn least_samples(steps: &[Step], rate: u32) -> Option<usize> {
    let wanted = Step::frames(steps, LONGEST_PIECE, rate)?;
    let fills = |samples| Step::frames(&steps[..steps.len() - 1], samples, rate) >= Some(wanted);
    let (mut short, mut enough) = (0, LONGEST_PIECE);
    while enough - short > 1 {
        let middle = short.midpoint(enough);
        *(if fills(middle) { &mut enough } else { &mut short }) = middle;
    }
    fills(enough).then_some(enough)
}
