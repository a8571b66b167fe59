//! Validation metrics, accumulated over batches.

use std::collections::{BTreeMap, BTreeSet};

use burn::tensor::{Int, Tensor};

/// The metrics of one pass over the validation clips.
#[derive(Debug, Default)]
pub struct Scores {
    /// Weighted sum and total weight.
    means: BTreeMap<&'static str, (f64, f64)>,
    /// Class and unit vector, by the name of their equal error rate.
    embeddings: BTreeMap<&'static str, Vec<(i64, Vec<f32>)>>,
}

impl Scores {
    /// Adds a mean over `rows` rows.
    pub(crate) fn add(&mut self, name: &'static str, mean: Tensor<1>, rows: usize) {
        self.add_value(name, mean.into_scalar::<f32>().into(), rows);
    }

    pub(crate) fn add_value(&mut self, name: &'static str, mean: f64, rows: usize) {
        let (sum, weight) = self.means.entry(name).or_default();
        *sum += mean * rows as f64;
        *weight += rows as f64;
    }

    /// Adds unit vectors, whose cosines give the equal error rate `name`.
    pub(crate) fn add_embeddings(
        &mut self,
        name: &'static str,
        embeddings: Tensor<2>,
        classes: Tensor<1, Int>,
    ) {
        let [_, size] = embeddings.dims();
        let values: Vec<f32> = embeddings.into_data().iter().collect();
        let classes = classes.into_data();
        let rows = classes.iter::<i64>().zip(values.chunks(size).map(<[f32]>::to_vec));
        self.embeddings.entry(name).or_default().extend(rows);
    }

    /// The final metrics by name.
    pub fn finish(self) -> BTreeMap<String, f64> {
        let rates = self.embeddings.into_iter().filter_map(|(name, mut embeddings)| {
            embeddings.sort_by_key(|(class, _)| *class);
            Some((name, equal_error_rate(trials(&embeddings))?))
        });
        let means = self.means.into_iter().map(|(name, (sum, weight))| (name, sum / weight));
        means.chain(rates).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// Verification trials: the cosine of two clips, and whether they have the same class. All pairs
/// would take quadratic time, so each clip is paired with its neighbours in class order and with
/// some clips spread evenly over the rest.
fn trials(embeddings: &[(i64, Vec<f32>)]) -> Vec<(f32, bool)> {
    const PARTNERS: usize = 16;
    let half = embeddings.len() / 2;
    let offsets: BTreeSet<usize> =
        (1..=PARTNERS).flat_map(|nth| [nth.min(half), (nth * half).div_ceil(PARTNERS)]).collect();
    (offsets.into_iter().filter(|&offset| offset > 0))
        .flat_map(|offset| embeddings.iter().zip(embeddings.iter().cycle().skip(offset)))
        .map(|((class, a), (other, b))| (a.iter().zip(b).map(|(a, b)| a * b).sum(), class == other))
        .collect()
}

/// The error rate at the threshold where false accepts and false rejects come closest, or `None`
/// without trials of both kinds.
fn equal_error_rate(mut trials: Vec<(f32, bool)>) -> Option<f64> {
    let targets = trials.iter().filter(|(_, same)| *same).count();
    let impostors = trials.len() - targets;
    if targets == 0 || impostors == 0 {
        return None;
    }
    trials.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut rejected, mut accepted) = (0, impostors);
    // A threshold cannot separate equal scores.
    let rates = trials.chunk_by(|a, b| a.0 == b.0).map(|tied| {
        let same = tied.iter().filter(|(_, same)| *same).count();
        rejected += same;
        accepted -= tied.len() - same;
        (rejected as f64 / targets as f64, accepted as f64 / impostors as f64)
    });
    let closest = rates.min_by(|a, b| (a.0 - a.1).abs().total_cmp(&(b.0 - b.1).abs()));
    closest.map(|(rejects, accepts)| rejects.midpoint(accepts))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(targets: &[f32], impostors: &[f32]) -> Option<f64> {
        let targets = targets.iter().map(|&score| (score, true));
        equal_error_rate(targets.chain(impostors.iter().map(|&score| (score, false))).collect())
    }

    #[test]
    fn equal_error_rate_counts_the_overlap() {
        assert_eq!(rate(&[0.8, 0.9], &[0.1, 0.2]), Some(0.0));
        assert_eq!(rate(&[0.3, 0.7, 0.8, 0.9], &[0.0, 0.1, 0.2, 0.6]), Some(0.25));
        assert_eq!(rate(&[0.5], &[]), None);
    }

    #[test]
    fn collapsed_embeddings_score_as_chance() {
        assert_eq!(rate(&[1.0; 3], &[1.0; 9]), Some(0.5));
    }

    #[test]
    fn means_weigh_batches_by_their_rows() {
        let mut scores = Scores::default();
        scores.add_value("accuracy", 1.0, 3);
        scores.add_value("accuracy", 0.0, 1);
        assert_eq!(scores.finish(), BTreeMap::from([("accuracy".into(), 0.75)]));
    }
}
