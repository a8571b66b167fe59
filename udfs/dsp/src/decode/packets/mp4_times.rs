//! The times in MP4 that symphonia ignores: when each track starts, and when each fragment does.

use std::ops::Range;

use super::mp4::{Boxes, edits, field_after_times, find};
use crate::decode::error::Result;
use crate::decode::source::{Endian::Big, Source};

/// The first packet of a fragment.
#[derive(Clone, Copy)]
pub(super) struct Fragment {
    /// Its index among the track's packets.
    pub(super) packet: u64,
    /// Its timestamp, in the track's clock.
    pub(super) ticks: u64,
}

/// When a track's audio is played.
#[derive(Default)]
pub(super) struct TrackTimes {
    /// How long after the earliest track this track starts.
    pub(super) lead_seconds: f64,
    pub(super) fragments: Vec<Fragment>,
}

pub(super) fn of_track(source: &mut Source, track_id: u32) -> Result<TrackTimes> {
    let movie = find(source, 0..source.len(), &[b"moov"])?.unwrap_or_default();
    let movie_clock = field_of(source, movie.clone(), &[b"mvhd"])?.max(1) as f64;
    let is_fragmented = find(source, movie.clone(), &[b"mvex"])?.is_some();
    let (mut times, mut earliest) = (TrackTimes::default(), f64::INFINITY);
    let mut boxes = Boxes(movie);
    while let Some((name, track)) = boxes.next(source)? {
        if &name != b"trak" {
            continue;
        }
        let id = field_of(source, track.clone(), &[b"tkhd"])?;
        let list = find(source, track.clone(), &[b"edts", b"elst"])?;
        let edits = list.map(|list| edits(source, list)).transpose()?.unwrap_or_default();
        let empty = edits.iter().take_while(|edit| edit.start.is_none());
        let mut start = empty.map(|edit| edit.len as f64).sum::<f64>() / movie_clock;

        let mut fragments = Vec::new();
        if is_fragmented {
            let sizes = find(source, track.clone(), &[b"mdia", b"minf", b"stbl", b"stsz"])?;
            let packets = sizes.map(|sizes| source.uint::<4>(sizes.start + 8, Big)).transpose()?;
            let wanted = if id == u64::from(track_id) { usize::MAX } else { 1 };
            fragments = fragments_of(source, id, packets.unwrap_or(0), wanted)?;
        }
        if let Some(Fragment { packet: 0, ticks }) = fragments.first() {
            let skipped = edits.iter().find_map(|edit| edit.start).unwrap_or(0);
            let clock = field_of(source, track, &[b"mdia", b"mdhd"])?.max(1);
            start += ticks.saturating_sub(skipped) as f64 / clock as f64;
        }
        earliest = earliest.min(start);
        if id == u64::from(track_id) {
            times = TrackTimes { lead_seconds: start, fragments };
        }
    }
    times.lead_seconds = (times.lead_seconds - earliest).max(0.0);
    Ok(times)
}

/// The length of the file's AMR track, if it has one.
pub(in crate::decode) fn amr_seconds(source: &mut Source) -> Result<Option<f64>> {
    let mut boxes = Boxes(find(source, 0..source.len(), &[b"moov"])?.unwrap_or_default());
    while let Some((name, track)) = boxes.next(source)? {
        if &name == b"trak"
            && let Some(codecs) =
                find(source, track.clone(), &[b"mdia", b"minf", b"stbl", b"stsd"])?
            && matches!(&source.array(codecs.start + 12)?, b"samr" | b"sawb")
            && let Some(header) = find(source, track, &[b"mdia", b"mdhd"])?
        {
            let ticks = match source.array(header.start)? {
                [1] => source.uint::<8>(header.start + 24, Big)?,
                _ => source.uint::<4>(header.start + 16, Big)?,
            };
            return Ok(Some(ticks as f64 / field_after_times(source, header.start)?.max(1) as f64));
        }
    }
    Ok(None)
}

/// Up to `wanted` of a track's fragments. `packet` is the number of packets before them.
fn fragments_of(
    source: &mut Source,
    id: u64,
    mut packet: u64,
    wanted: usize,
) -> Result<Vec<Fragment>> {
    let (mut fragments, mut top) = (Vec::new(), Boxes(0..source.len()));
    while fragments.len() < wanted
        && let Some((name, body)) = top.next(source)?
    {
        let mut tracks = Boxes(if &name == b"moof" { body } else { 0..0 });
        while let Some((name, body)) = tracks.next(source)? {
            let mut parts = Boxes(if &name == b"traf" { body } else { 0..0 });
            while let Some((name, part)) = parts.next(source)? {
                let field = part.start + 4;
                match &name {
                    b"tfhd" if source.uint::<4>(field, Big)? != id => break,
                    b"tfdt" if source.array(part.start)? == [1] => {
                        fragments.push(Fragment { packet, ticks: source.uint::<8>(field, Big)? });
                    }
                    b"tfdt" => {
                        fragments.push(Fragment { packet, ticks: source.uint::<4>(field, Big)? });
                    }
                    b"trun" => packet += source.uint::<4>(field, Big)?,
                    _ => {}
                }
            }
        }
    }
    Ok(fragments)
}

/// The id or clock rate in the header at `path`, or 0 if that header is missing.
fn field_of(source: &mut Source, within: Range<u64>, path: &[&[u8; 4]]) -> Result<u64> {
    find(source, within, path)?.map_or(Ok(0), |header| field_after_times(source, header.start))
}
