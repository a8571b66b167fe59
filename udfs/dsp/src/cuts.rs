//! Merges and cuts spans of sound into windows whose lengths are within limits.
//!
//! Times are whole numbers of any small unit, so that a limit is never missed by rounding.

use std::collections::VecDeque;
use std::ops::Range;

/// How spans become windows.
#[derive(Clone, Copy, Debug)]
pub struct CutRules {
    /// The least length of a window, with its padding.
    pub min: i64,
    /// The greatest length of a window, with its padding. It must be above 0 and at least `min`.
    pub max: i64,
    /// A pause of this length or more ends a window.
    pub min_silence: i64,
    /// A window that is too short may still be joined to a neighbour across a pause up to this.
    pub max_silence: i64,
    /// How much of the silence on each side a window keeps.
    pub pad: i64,
}

/// The sound that is left out, and then the total cost of the cuts.
type Cost = (i64, i64);

impl CutRules {
    /// The windows for spans in any order, within a recording of length `total`.
    ///
    /// Of all ways to group the spans, this takes one that leaves out the least sound, and of
    /// those, the one with the cheapest cuts. A cut costs what its pause lacks of `min_silence`,
    /// so a long pause is always worth cutting at, and a needed cut goes to the longest pause.
    pub fn windows(&self, spans: Vec<Range<i64>>, total: i64) -> Vec<Range<i64>> {
        let spans = Vec::from_iter(union(spans, total).into_iter().flat_map(|it| self.parts(it)));
        let pause = |after: usize| spans.get(after + 1).map(|next| next.start - spans[after].end);
        let padded_start = |first: usize| {
            let room = first.checked_sub(1).and_then(pause).map_or(spans[first].start, |it| it / 2);
            spans[first].start - room.min(self.pad)
        };
        let padded_end = |last: usize| {
            let room = pause(last).map_or(total - spans[last].end, |it| it / 2);
            spans[last].end + room.min(self.pad)
        };

        // `best[n]` is for the first `n` spans: the cost, and the first span of the window that
        // ends there, or `None` if the last of them is left out.
        let mut best: Vec<(Cost, Option<usize>)> = vec![((0, 0), None)];
        // The spans at which a window of a valid length may begin, by rising cost.
        let (mut firsts, mut next_first) = (VecDeque::<usize>::new(), 0);
        for (last, span) in spans.iter().enumerate() {
            while next_first <= last && padded_end(last) - padded_start(next_first) >= self.min {
                while firsts.back().is_some_and(|&first| best[first].0 >= best[next_first].0) {
                    firsts.pop_back();
                }
                firsts.push_back(next_first);
                next_first += 1;
            }
            while firsts.front().is_some_and(|&first| span.end - spans[first].start > self.max) {
                firsts.pop_front();
            }
            // Doubled and odd, so that no cut is free and a tie never decides whether it is made.
            let cut = pause(last).map_or(0, |pause| 2 * (self.min_silence - pause) - 1);
            let (lost, cuts) = best[last].0;
            let left_out = ((lost + span.end - span.start, cuts + cut), None);
            let kept = firsts.front().map(|&first| {
                let (lost, cuts) = best[first].0;
                ((lost, cuts + cut), Some(first))
            });
            best.push(kept.filter(|kept| kept.0 <= left_out.0).unwrap_or(left_out));
            if pause(last).is_some_and(|it| it >= self.min_silence && it > self.max_silence) {
                firsts.clear();
                next_first = last + 1;
            }
        }

        let (mut windows, mut count) = (Vec::new(), spans.len());
        while let Some(last) = count.checked_sub(1) {
            let first = best[count].1;
            windows.extend(first.map(|first| {
                let sound = spans[first].start..spans[last].end;
                self.fitted(sound, padded_start(first)..padded_end(last))
            }));
            count = first.unwrap_or(last);
        }
        windows.reverse();
        windows
    }

    /// Cuts a span that is too long into equal parts. If those would be too short, the parts have
    /// the greatest length, except for the last.
    fn parts(&self, span: Range<i64>) -> impl Iterator<Item = Range<i64>> + use<> {
        let (length, max) = (span.end - span.start, self.max);
        let count = (length + max - 1) / max;
        let (each, extra) =
            if length / count >= self.min { (length / count, length % count) } else { (max, 0) };
        let edge = move |part: i64| span.end.min(span.start + part * each + part.min(extra));
        (0..count).map(move |part| edge(part)..edge(part + 1))
    }

    /// A window with as much of its padding as the greatest length allows.
    fn fitted(&self, sound: Range<i64>, padded: Range<i64>) -> Range<i64> {
        let length = self.max.min(padded.end - padded.start);
        let centred = sound.start - (length - (sound.end - sound.start)) / 2;
        let start = centred.clamp(padded.start, padded.end - length);
        start..start + length
    }
}

/// The spans in order and within the recording, with those that overlap merged. Spans that only
/// touch stay apart, since that is a better place to cut than any other.
fn union(mut spans: Vec<Range<i64>>, total: i64) -> Vec<Range<i64>> {
    spans.iter_mut().for_each(|span| *span = span.start.max(0)..span.end.min(total));
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    const RULES: CutRules = CutRules { min: 0, max: 100, min_silence: 10, max_silence: 30, pad: 0 };

    fn cut(rules: CutRules, spans: &[(i64, i64)]) -> Vec<(i64, i64)> {
        let windows = rules.windows(spans.iter().map(|&(start, end)| start..end).collect(), 1000);
        windows.into_iter().map(|window| (window.start, window.end)).collect()
    }

    #[test]
    fn a_long_pause_ends_a_window_and_a_short_one_does_not() {
        assert_eq!(cut(RULES, &[(40, 50), (0, 8), (5, 10), (19, 30)]), [(0, 30), (40, 50)]);
    }

    #[test]
    fn a_long_run_is_cut_at_its_longest_pause() {
        let spans = [(0, 30), (32, 50), (57, 80), (84, 130)];
        assert_eq!(cut(RULES, &spans), [(0, 50), (57, 130)]);
        assert_eq!(cut(RULES, &[(0, 210)]), [(0, 70), (70, 140), (140, 210)]);
    }

    #[test]
    fn a_shorter_pause_is_taken_if_the_longest_would_lose_sound() {
        let spans = [(0, 5), (13, 60), (62, 105)];
        assert_eq!(cut(RULES, &spans), [(0, 5), (13, 105)]);
        assert_eq!(cut(CutRules { min: 20, ..RULES }, &spans), [(0, 60), (62, 105)]);
    }

    #[test]
    fn a_short_window_joins_its_nearest_neighbour_or_is_left_out() {
        let spans = [(0, 30), (55, 60), (72, 110), (200, 205)];
        assert_eq!(cut(CutRules { min: 20, ..RULES }, &spans), [(0, 30), (55, 110)]);
    }

    #[test]
    fn padding_yields_to_neighbours_the_ends_and_the_greatest_length() {
        let spans = [(3, 20), (30, 50), (200, 296), (990, 1200)];
        let expected = [(0, 25), (25, 58), (198, 298), (982, 1000)];
        assert_eq!(cut(CutRules { pad: 8, ..RULES }, &spans), expected);
    }

    #[test]
    fn windows_keep_their_limits_and_without_a_least_length_lose_nothing() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let max = rng.random_range(1..150);
            let min = if rng.random() { 0 } else { rng.random_range(0..=max) };
            let [min_silence, max_silence, pad] = [(); 3].map(|()| rng.random_range(0..30));
            let rules = CutRules { min, max, min_silence, max_silence, pad };
            let mut span = || {
                let start = rng.random_range(0..950);
                (start, start + rng.random_range(1..50))
            };
            let spans = [(); 25].map(|()| span());
            let windows = cut(rules, &spans);
            let fits = |&(start, end): &(i64, i64)| {
                start >= 0 && end <= 1000 && (min.max(1)..=max).contains(&(end - start))
            };
            assert!(windows.iter().all(fits), "{rules:?} {windows:?}");
            assert!(windows.windows(2).all(|pair| pair[0].1 <= pair[1].0), "{rules:?}");
            let is_kept = |time| windows.iter().any(|&(start, end)| (start..end).contains(&time));
            assert!(min > 0 || spans.iter().all(|&(start, end)| (start..end).all(is_kept)));
        }
    }
}
