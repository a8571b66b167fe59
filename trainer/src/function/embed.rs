//! One embedding for a waveform of any length.

use wavefeed_models::Predictor;
use wavefeed_udfs::Value;

use super::{FrontEnd, Outcome, Wave};

const BATCH: usize = 8;

pub(super) fn embed(
    front_end: &FrontEnd,
    network: &Predictor,
    mut wave: Wave,
    whole: bool,
) -> Outcome<Value> {
    let predict = |inputs| network.predict(inputs, front_end.shape).concat();
    if !whole && let Some(input) = front_end.of_clip(&mut wave)? {
        return Ok(Value::List(
            predict(input).into_iter().map(|x| Value::Float(x.into())).collect(),
        ));
    }
    let mut sum = Vec::new();
    front_end.for_each_batch(wave, front_end.samples / 2, BATCH, |pieces| {
        let embeddings = predict(front_end.of_pieces(pieces)?);
        sum.resize(embeddings.len() / pieces.len(), 0.0);
        for (piece, embedding) in pieces.iter().zip(embeddings.chunks(sum.len())) {
            // Features that are normalised make a pause look like sound, so its level discounts it.
            let energy: f64 = piece.audio.samples.iter().map(|&x| f64::from(x * x)).sum();
            let weight = energy.sqrt().max(1e-9);
            sum.iter_mut().zip(embedding).for_each(|(sum, &x)| *sum += weight * f64::from(x));
        }
        Ok(())
    })?;
    let length = sum.iter().map(|x| x * x).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    Ok(Value::List(sum.into_iter().map(|x| Value::Float(x / length)).collect()))
}
