//! A classifier's result: a label, each class's score, and where in the waveform each class is.

use std::ops::Range;

use wavefeed_models::Predictor;
use wavefeed_udfs::{FunctionError, Type, Value};

use super::{FrontEnd, Outcome, Wave, one_for_each};

/// The default least score of a span.
pub(super) const THRESHOLD: f64 = 0.5;

/// How many pieces overlap at any time. For 0.63 s, a span's ends are multiples of 79 ms.
const OVERLAP: usize = 8;
const BATCH: usize = 64;

pub(super) fn result_type(classes: &[String]) -> Type {
    let span = one_for_each(&["start".into(), "duration".into()], &Type::Float);
    Type::Struct(vec![
        ("label".into(), Type::Text),
        ("scores".into(), one_for_each(classes, &Type::Float)),
        ("spans".into(), one_for_each(classes, &Type::List(span.into()))),
    ])
}

pub(super) fn classify(
    front_end: &FrontEnd,
    network: &Predictor,
    classes: &[String],
    mut wave: Wave,
    whole: bool,
    threshold: f64,
) -> Outcome<Value> {
    if !(0.0..=1.0).contains(&threshold) {
        let problem = format!("`threshold` must be from 0 to 1, not {threshold}");
        return Err(FunctionError::fatal(problem));
    }
    let predict = |inputs| network.predict(inputs, front_end.shape).concat();
    let of_clip = if whole { None } else { front_end.of_clip(&mut wave)?.map(predict) };
    let mut timeline = Timeline::new(classes.len(), threshold);
    let (rate, piece_seconds) = (wave.rate, front_end.seconds(front_end.samples));
    let frames = match (&of_clip, wave.if_within(piece_seconds)?.map(|all| all.frames())) {
        (Some(scores), Some(frames)) => {
            timeline.add(0.0, scores);
            frames
        }
        _ => front_end.for_each_batch(wave, front_end.samples / OVERLAP, BATCH, |pieces| {
            let scores = predict(front_end.of_pieces(pieces)?);
            for (piece, scores) in pieces.iter().zip(scores.chunks(classes.len())) {
                timeline.add(front_end.seconds(piece.start) + piece_seconds / 2.0, scores);
            }
            Ok(())
        })?,
    };

    let scores = match of_clip {
        Some(scores) => scores.into_iter().map(f64::from).collect(),
        None => timeline.mean(),
    };
    let best = classes.iter().zip(&scores).min_by(|a, b| b.1.total_cmp(a.1));
    Ok(Value::Struct(vec![
        best.map_or(Value::Null, |(label, _)| Value::Text(label.clone())),
        Value::Struct(scores.into_iter().map(Value::Float).collect()),
        timeline.into_spans(frames as f64 / f64::from(rate)),
    ]))
}

/// Gives each moment the scores of the piece whose centre is nearest.
struct Timeline {
    threshold: f64,
    pieces: usize,
    last_centre: Option<f64>,
    sums: Vec<f64>,
    /// Each class's spans in seconds. One that is still open ends at infinity.
    spans: Vec<Vec<Range<f64>>>,
}

impl Timeline {
    fn new(classes: usize, threshold: f64) -> Self {
        let (sums, spans) = (vec![0.0; classes], vec![Vec::new(); classes]);
        Self { threshold, pieces: 0, last_centre: None, sums, spans }
    }

    fn add(&mut self, centre: f64, scores: &[f32]) {
        let border = self.last_centre.replace(centre).map_or(0.0, |last| last.midpoint(centre));
        self.pieces += 1;
        for ((sum, spans), &score) in self.sums.iter_mut().zip(&mut self.spans).zip(scores) {
            *sum += f64::from(score);
            let open = spans.last_mut().filter(|span| span.end.is_infinite());
            match (open, f64::from(score) >= self.threshold) {
                (Some(span), false) => span.end = border,
                (None, true) => spans.push(border..f64::INFINITY),
                _ => {}
            }
        }
    }

    fn mean(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| sum / self.pieces as f64).collect()
    }

    fn into_spans(self, seconds: f64) -> Value {
        let span = |Range { start, end }: Range<f64>| {
            Value::Struct(vec![Value::Float(start), Value::Float(end.min(seconds) - start)])
        };
        let list = |spans: Vec<_>| Value::List(spans.into_iter().map(span).collect());
        Value::Struct(self.spans.into_iter().map(list).collect())
    }
}
