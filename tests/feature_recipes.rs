//! The built-in recipes that have no model, from a source to a batch.

use serde_json::json;
use wavefeed::{Batch, Column, Dataset, Recipe};

use crate::support::{Scratch, noise, wav};

/// The tensors of a batch, each with the shape of a row.
type Shapes = &'static [(&'static str, &'static [usize])];

/// Each recipe with the shapes that it feeds for a second of sound.
const RECIPES: [(&str, Shapes); 4] = [
    ("kaldi-fbank", &[("mel", &[98, 80])]),
    ("whisper", &[("mel", &[3_000, 80])]),
    ("hifigan", &[("mel", &[32, 80]), ("wave", &[8_192])]),
    ("waveform", &[("wave", &[16_000])]),
];

/// Three clips of a second, each in another format.
fn corpus() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("audio/a.wav", wav(8_000, 1, &noise(1, 8_000)));
    scratch.write("audio/b.wav", wav(16_000, 1, &noise(2, 16_000)));
    scratch.write("audio/c.wav", wav(44_100, 2, &noise(3, 88_200)));
    scratch
}

/// The only batch of a recipe's feed, whose tensors must have these shapes.
fn only_batch(scratch: &Scratch, recipe: &str, feed: &str, shapes: Shapes) -> Batch {
    let spec = Recipe::find(recipe).unwrap().feed(feed).unwrap();
    let dataset = Dataset::open(scratch.path(recipe), None).unwrap();
    let mut feed = dataset.feed(&spec.sql, &spec.options).unwrap();
    let [batch] = <[Batch; 1]>::try_from(Vec::from_iter(feed.epoch().map(Result::unwrap))).unwrap();
    for &(name, shape) in shapes {
        let Some(Column::Padded(padded)) = batch.column(name) else {
            panic!("{recipe} lacks {name}")
        };
        assert_eq!(&padded.shape[1..], shape, "{name} of {recipe}");
    }
    batch
}

#[test]
fn a_bare_folder_is_all_training_data() {
    let scratch = corpus();
    for (recipe, shapes) in RECIPES {
        scratch.build(&["audio", &format!("./{recipe}"), "--recipe", recipe]);
        let batch = only_batch(&scratch, recipe, "train", shapes);
        assert_eq!((batch.rows, batch.columns.len()), (3, 1 + shapes.len()), "{recipe}");
    }
}

#[test]
fn a_manifests_fields_reach_the_batch_and_its_split_divides_the_feeds() {
    let scratch = corpus();
    let row = |(file, split)| json!({"audio_filepath": format!("audio/{file}.wav"), "text": file, "speaker": 7, "split": split});
    scratch.write_jsonl("all.jsonl", [("a", "train-clean"), ("b", "dev"), ("c", "test")].map(row));
    for (recipe, shapes) in RECIPES {
        scratch.build(&["all.jsonl", &format!("./{recipe}"), "--recipe", recipe]);
        for feed in ["train", "valid"] {
            let batch = only_batch(&scratch, recipe, feed, shapes);
            assert_eq!(batch.rows, 1, "{feed} of {recipe}");
            assert!(batch.column("text").is_some() && batch.column("speaker").is_some());
        }
    }
}
