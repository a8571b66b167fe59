//! Lower bounds for `bench/`: only the work that a build or a feed cannot avoid.

use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use aligned_vec::avec;
use rand::seq::SliceRandom;
use realfft::RealFftPlanner;
use symphonia::core::formats::TrackType;
use symphonia::core::io::MediaSourceStream;
use symphonia::default::{get_codecs, get_probe};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const USAGE: &str = "\
usage: floor transform THREADS N_FFT LIST
           Decodes each file of LIST, whose lines are `FRAMES PATH`, and takes FRAMES transforms
           of each channel.
       floor read THREADS BYTES COUNT FILE...
           Reads COUNT ranges of BYTES bytes from the files in a random order, each once per pass.";

fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[String]) -> Result<()> {
    match arguments {
        [verb, threads, n_fft, list] if verb == "transform" => {
            transform(threads.parse()?, n_fft.parse()?, &fs::read_to_string(list)?)
        }
        [verb, threads, bytes, count, paths @ ..] if verb == "read" => {
            read(threads.parse()?, bytes.parse()?, count.parse()?, paths)
        }
        _ => Err(USAGE.into()),
    }
}

fn transform(threads: usize, n_fft: usize, list: &str) -> Result<()> {
    let lines: Vec<_> = list.lines().collect();
    let fft = RealFftPlanner::<f32>::new().plan_fft_forward(n_fft);
    let next = AtomicUsize::new(0);
    on_threads(threads, || {
        let (mut frame, mut bins) = (fft.make_input_vec(), fft.make_output_vec());
        let (mut scratch, mut channels) = (fft.make_scratch_vec(), Vec::new());
        while let Some(line) = lines.get(next.fetch_add(1, Relaxed)) {
            let (frames, path) = line.split_once(' ').ok_or(USAGE)?;
            let frames: usize = frames.parse()?;
            decode(path, &mut channels).map_err(|error| format!("{path}: {error}"))?;
            for samples in &mut channels {
                samples.resize(samples.len().max(n_fft), 0.0);
                let hop = (samples.len() - n_fft) / frames.max(1);
                for index in 0..frames {
                    frame.copy_from_slice(&samples[index * hop..][..n_fft]);
                    fft.process_with_scratch(&mut frame, &mut bins, &mut scratch)?;
                    black_box(&bins);
                }
            }
        }
        Ok(())
    })
}

fn decode(path: &str, channels: &mut Vec<Vec<f32>>) -> Result<()> {
    let stream = MediaSourceStream::new(Box::new(File::open(path)?), Default::default());
    let mut format =
        get_probe().probe(&Default::default(), stream, Default::default(), Default::default())?;
    let track = format.default_track(TrackType::Audio);
    let params = track.and_then(|track| track.codec_params.as_ref()?.audio()).ok_or("no audio")?;
    let mut decoder = get_codecs().make_audio_decoder(params, &Default::default())?;

    channels.iter_mut().for_each(Vec::clear);
    let mut planes = Vec::new();
    while let Some(packet) = format.next_packet()? {
        decoder.decode(&packet)?.copy_to_vecs_planar::<f32>(&mut planes);
        channels.resize_with(planes.len(), Vec::new);
        channels.iter_mut().zip(&planes).for_each(|(all, plane)| all.extend_from_slice(plane));
    }
    Ok(())
}

fn read(threads: usize, bytes: u64, count: usize, paths: &[String]) -> Result<()> {
    let files = paths.iter().map(File::open).collect::<std::io::Result<Vec<_>>>()?;
    let mut ranges = Vec::new();
    for file in &files {
        let whole = file.metadata()?.len().checked_div(bytes).ok_or(USAGE)?;
        ranges.extend((0..whole).map(|index| (file, index * bytes)));
    }
    if ranges.is_empty() {
        return Err(format!("no file holds {bytes} bytes").into());
    }
    ranges.shuffle(&mut rand::rng());

    let next = AtomicUsize::new(0);
    on_threads(threads, || {
        // `malloc` starts a buffer 16 bytes into a page, where Zen 3 copies five times slower.
        let mut buffer = avec![[4096]| 0; bytes as usize];
        for index in (next.fetch_add(1, Relaxed)..count).step_by(threads) {
            let (file, offset) = ranges[index % ranges.len()];
            file.read_exact_at(&mut buffer, offset)?;
        }
        Ok(())
    })
}

fn on_threads(threads: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    if threads == 0 {
        return Err(USAGE.into());
    }
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(&work)).collect();
        running.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
    })
}
