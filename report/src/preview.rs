//! The picture and the playable audio of one value.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Float64Type;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use wavefeed_dsp::write_wav;
use wavefeed_sql::{LoadedTensor, Session, SqlError};
use wavefeed_tensor::{AudioRef, Format, TENSOR, tensors};

use crate::error::{ReportError, Result};
use crate::humanize::count;
use crate::picture;

/// Audio is most of the page's size, so only the start of a clip is embedded, in mono.
const EXCERPT_SECONDS: f64 = 5.0;

/// Lower rates do not play in every browser, and higher ones are not worth their bytes.
const PLAYED_RATES: (u32, u32) = (8000, 24_000);

/// A waveform, features or a reference as the page shows it.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Preview {
    name: String,
    /// Such as `features 312×80 f16, 3.1 s`.
    summary: String,
    /// The seconds that are shown.
    seconds: f64,
    /// Whether the value is longer than `seconds`.
    is_excerpt: bool,
    /// The top of the picture's axis, such as `8 kHz` or `80 bins`.
    top: String,
    /// A PNG file in Base64.
    picture: Option<String>,
    /// A WAV file in Base64.
    wav: Option<String>,
    outline: Option<String>,
    /// Why there is nothing to show.
    problem: Option<String>,
}

impl Preview {
    /// Whether a column's values have previews.
    pub(crate) fn shows(column: &ArrayRef) -> bool {
        *column.data_type() == TENSOR || AudioRef::is_type(column.data_type())
    }

    /// Previews a one-row column, unless its value is null. Replaces the session's table `shown`.
    pub(crate) fn of(session: &mut Session, name: &str, value: &ArrayRef) -> Result<Option<Self>> {
        if value.is_null(0) {
            return Ok(None);
        }
        let preview = match Self::draw(session, value) {
            Err(ReportError::Sql(problem)) => {
                Self { problem: Some(problem.to_string()), ..Self::default() }
            }
            drawn => drawn?,
        };
        Ok(Some(Self { name: name.to_owned(), ..preview }))
    }

    fn draw(session: &mut Session, value: &ArrayRef) -> Result<Self> {
        let whole = tensors(value).flatten().next().map(|tensor| *tensor.format());
        let seconds = apply(session, value, "seconds(x)")?;
        let seconds = seconds.as_primitive::<Float64Type>().iter().flatten().next().unwrap_or(0.0);
        let is_excerpt = seconds > EXCERPT_SECONDS;
        let excerpt = match (whole, is_excerpt) {
            (Some(_), false) => "x".to_owned(),
            (Some(_), true) => format!("crop(x, seconds => {EXCERPT_SECONDS}, at => 'start')"),
            (None, false) => "decode_audio(x)".to_owned(),
            (None, true) => format!("decode_audio(segment(x, 0, {EXCERPT_SECONDS}))"),
        };
        let excerpt = apply(session, value, &excerpt)?;
        let shown = read(session, &excerpt)?;
        let format = shown.format;
        let described = Self {
            summary: whole
                .map_or_else(|| describe_file(&format, seconds), |whole| whole.to_string()),
            seconds: format.seconds(),
            is_excerpt,
            ..Self::default()
        };
        if !format.is_waveform() {
            let picture = Some(STANDARD.encode(picture::of_features(&shown)?));
            return Ok(Self { top: count(format.bins as u64, "bin"), picture, ..described });
        }

        // Frames of about 25 ms resolve the harmonics of a voice.
        let n_fft = (format.rate as usize / 40).next_power_of_two().clamp(64, 4096);
        let hop = format.frames.div_ceil(picture::WIDTH).clamp(1, n_fft);
        let spectrum = format!("spectrogram(x, n_fft => {n_fft}, hop => {hop})");
        let spectrum = apply(session, &excerpt, &spectrum)?;
        let rate = format.rate.clamp(PLAYED_RATES.0, PLAYED_RATES.1);
        let played = apply(session, &excerpt, &format!("resample(mono(x), {rate})"))?;
        let mut wav = Cursor::new(Vec::new());
        write_wav(read(session, &played)?.signal(), true, &mut wav)?;
        Ok(Self {
            top: format!("{} kHz", f64::from(format.rate / 200) / 10.0),
            picture: Some(
                STANDARD.encode(picture::of_spectrum(&read(session, &spectrum)?, n_fft)?),
            ),
            wav: Some(STANDARD.encode(wav.into_inner())),
            outline: Some(picture::outline(&shown)),
            ..described
        })
    }
}

/// Evaluates a SQL expression over the column `x`.
fn apply(session: &mut Session, x: &ArrayRef, sql: &str) -> Result<ArrayRef> {
    session.set_table("shown", RecordBatch::try_from_iter([("x", Arc::clone(x))])?)?;
    Ok(session.collect(&format!("SELECT {sql} FROM shown"))?.remove_column(0))
}

fn read(session: &Session, value: &ArrayRef) -> Result<LoadedTensor, SqlError> {
    let tensor = tensors(value).flatten().next();
    session.load(&tensor.ok_or(SqlError::Query("neither a waveform nor features".into()))?)
}

fn describe_file(format: &Format, seconds: f64) -> String {
    let channels = match format.channels {
        1 => "mono".into(),
        2 => "stereo".into(),
        many => format!("{many} channels"),
    };
    format!("{} kHz {channels}, {seconds:.1} s", f64::from(format.rate) / 1000.0)
}
