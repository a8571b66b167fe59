//! TensorBoard's event files: protocol buffers in TFRecord frames.

use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

/// The first record of an event file.
pub(super) fn header() -> Vec<u8> {
    record(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })
}

/// The record of some named values at a step.
pub(super) fn scalars(step: u64, values: &[(String, f64)]) -> Vec<u8> {
    let values = values
        .iter()
        .map(|(tag, value)| Value { tag: tag.clone(), simple_value: Some(*value as f32) });
    record(Event { step, summary: Some(Summary { values: values.collect() }), ..Event::default() })
}

fn record(event: Event) -> Vec<u8> {
    let wall_time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let body = Event { wall_time, ..event }.encode_to_vec();
    let length = (body.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length), &body, &masked_crc(&body)].concat()
}

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
}
