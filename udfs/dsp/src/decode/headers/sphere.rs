//! NIST SPHERE, whose header is lines of `name -type value`.

use super::sample_bytes;
use crate::decode::error::{DecodeError, Result, damaged, truncated, unsupported};
use crate::decode::pcm::{Encoding, Pcm};
use crate::decode::source::{Endian, Source};
use crate::decode::track::{Spec, Track};

pub(in crate::decode) fn open(mut source: Source) -> Result<Box<dyn Track>> {
    let (header, size) = Header::read(&mut source)?;
    let rate = header.number("sample_rate")?.ok_or_else(|| damaged("it states no sample_rate"))?;
    let spec = Spec::new(rate, header.number("channel_count")?.unwrap_or(1))?;
    let encoding = header.encoding()?;
    if spec.channels > 1 && header.text("channels_interleaved") == Some("FALSE") {
        return Err(unsupported("SPHERE whose channels are not interleaved"));
    }

    let count = header.number("sample_count")?.unwrap_or(0);
    let stated = count.saturating_mul((encoding.bytes() * spec.channels) as u64);
    let data = sample_bytes(&source, size as u64, stated)?;
    Ok(Box::new(Pcm { data: source.slice(data), spec, encoding }))
}

/// The length that the header states, or else 0.
pub(in crate::decode) fn stated_frames(source: &mut Source) -> Result<u64> {
    Ok(Header::read(source)?.0.number("sample_count")?.unwrap_or(0))
}

struct Header(String);

impl Header {
    /// The header, and its size in bytes.
    fn read(source: &mut Source) -> Result<(Self, usize)> {
        // The field has seven digits at most, which bounds the header's size.
        let size = String::from_utf8_lossy(&source.array::<8>(8)?).trim().parse::<usize>();
        let size = size.map_err(|_| damaged("its header does not state its own size"))?;
        if source.len() < size as u64 {
            return Err(truncated("it ends inside a header"));
        }
        Ok((Self(String::from_utf8_lossy(source.up_to(0, size)?).into_owned()), size))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.lines().take_while(|line| !line.starts_with("end_head")).find_map(|line| {
            let mut words = line.split_ascii_whitespace();
            (words.next() == Some(name)).then(|| words.nth(1))?
        })
    }

    fn number(&self, name: &str) -> Result<Option<u64>> {
        let parse = |text: &str| match text.parse::<f64>() {
            Ok(number) if number >= 0.0 => Ok(number.round() as u64),
            _ => Err(damaged(format!("its {name} is not a number"))),
        };
        self.text(name).map(parse).transpose()
    }

    fn encoding(&self) -> Result<Encoding> {
        let coding = self.text("sample_coding").unwrap_or("pcm");
        let order = self.text("sample_byte_format").unwrap_or("01");
        match coding {
            "ulaw" | "mu-law" => Ok(Encoding::MuLaw),
            "alaw" => Ok(Encoding::ALaw),
            "pcm" if order == "mu-law" => Ok(Encoding::MuLaw),
            "pcm" => {
                let endian = match order {
                    "1" | "01" | "012" | "0123" => Endian::Little,
                    "10" | "210" | "3210" => Endian::Big,
                    _ => return Err(unsupported_value("byte format", order)),
                };
                Encoding::signed(self.number("sample_n_bytes")?.unwrap_or(2), endian)
            }
            _ if coding.contains("shorten") && !coding.starts_with("pcm") => {
                Err(DecodeError::Ffmpeg(
                    "it does not read µ-law compressed with shorten, which `sph2pipe -f wav` expands"
                        .into(),
                ))
            }
            _ if coding.contains("shorten") => {
                Err(unsupported("SPHERE compressed with shorten"))
            }
            _ => Err(unsupported_value("coding", coding)),
        }
    }
}

fn unsupported_value(field: &str, value: &str) -> DecodeError {
    unsupported(format!("SPHERE with the {field} `{:.40}`", value.escape_debug().to_string()))
}
