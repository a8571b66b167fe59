//! Feeds a custom burn model: a small speaker classifier.
//!
//! It trains on any dataset with 80 log-mel bands in `mel` and a column `speaker`:
//!
//! ```sh
//! cargo run --example burn_loop -- speech.lance
//! ```

use anyhow::{Context, Result, bail};
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use burn::module::Module;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Int, Tensor, TensorData};
use wavefeed::{Batch, Column, Dataset, FeedOptions, Padded, Values};

const QUERY: &str =
    "SELECT crop(mel, 50, short => 'repeat') AS x, class_index(speaker) AS label FROM clips";

#[derive(Module, Debug)]
struct Classifier {
    frame: Linear,
    head: Linear,
}

impl Classifier {
    /// Takes `[batch, frames, bands]` and gives `[batch, speakers]`.
    fn forward(&self, mel: Tensor<3>) -> Tensor<2> {
        let frames = relu(self.frame.forward(mel / 10.0));
        self.head.forward(frames.mean_dim(1).squeeze_dim::<2>(1))
    }
}

/// Hands a batch's values to burn without copying them.
fn tensors(mut batch: Batch, device: &Device) -> Result<(Tensor<3>, Tensor<1, Int>)> {
    let Some(Column::Padded(Padded { values: Values::F32(values), shape, .. })) = batch.take("x")
    else {
        bail!("`x` should be features");
    };
    let Some(Column::Plain(labels)) = batch.take("label") else {
        bail!("`label` should be a number");
    };
    let labels = labels.as_primitive::<Int64Type>().values().to_vec();
    Ok((
        Tensor::from_data(TensorData::new(values, shape), device),
        Tensor::from_data(TensorData::new(labels, [batch.rows]), device),
    ))
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("give the path of a dataset")?;
    let data = Dataset::open(path, None)?;
    let speakers = data.sql("SELECT DISTINCT speaker FROM clips")?.collect_all()?.num_rows();
    let mut feed = data.feed(QUERY, &FeedOptions { batch_size: Some(8), ..Default::default() })?;

    let device = Device::flex().autodiff();
    device.seed(0);
    let mut model = Classifier {
        frame: LinearConfig::new(80, 64).init(&device),
        head: LinearConfig::new(64, speakers).init(&device),
    };
    let mut optimizer = AdamConfig::new().init();
    let cross_entropy = CrossEntropyLossConfig::new().init(&device);

    for epoch in 0..20 {
        let mut total = 0.0;
        for batch in feed.epoch() {
            let (mel, labels) = tensors(batch?, &device)?;
            let loss = cross_entropy.forward(model.forward(mel), labels);
            let gradients = GradientsParams::from_grads(loss.backward(), &model);
            model = optimizer.step(0.01, model, gradients);
            total += loss.into_scalar::<f32>();
        }
        println!("epoch {epoch}: loss {:.3}", total / feed.len() as f32);
    }
    Ok(())
}
