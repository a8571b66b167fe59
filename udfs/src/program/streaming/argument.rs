//! Computes the first argument of a user's function in chunks, while the function reads them.

use std::sync::mpsc;
use std::{panic, thread};

use datafusion::logical_expr::Expr;
use wavefeed_tensor::{AudioRef, Fault, Tensor, seal};

use super::chain::{Chain, calls_on_audio};
use crate::audio::Span;
use crate::function::{Args, Value};
use crate::functions::DECODE_AUDIO;
use crate::user::Chunks;
use crate::{Context, Error, Result, TensorValue};

/// Calls `consume` with the chunks of `chain`, a chain of calls on `decode_audio`, for this audio.
/// If a chunk cannot be computed, the chunks end early and the result is that error.
pub(crate) fn with_chunks<T>(
    chain: &Expr,
    audio: AudioRef<'_>,
    context: &Context,
    consume: impl FnOnce(Chunks) -> T,
) -> Result<T> {
    let calls = calls_on_audio(chain).map(|(_, calls)| calls).unwrap_or_default();
    let recordings = &context.recordings;
    let mut span = recordings.open(audio.clone());
    let streamable = span.as_ref().ok().filter(|span| span.suits_streaming());
    let chain = streamable.and_then(|span| Chain::new(calls.clone(), span, false));
    let (Some(chain), Ok(open)) = (chain, &mut span) else {
        span.into_iter().for_each(|span| recordings.keep(span));
        return Ok(consume(Chunks::of_one(whole(&calls, audio, context)?)));
    };

    open.is_mixed_later = chain.mixes_down();
    let (sender, receiver) = mpsc::sync_channel(0);
    let chunks = Chunks::new(receiver);
    let consumed = thread::scope(|scope| {
        let producer = scope.spawn(|| produce(&chain, open, context, sender));
        let consumed = chunks.lend(consume);
        producer.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).map(|()| consumed)
    })?;
    span.into_iter().for_each(|span| recordings.close(span));
    Ok(consumed)
}

fn produce(
    chain: &Chain<'_>,
    span: &mut Span<'_>,
    context: &Context,
    chunks: mpsc::SyncSender<TensorValue>,
) -> Result<()> {
    let fail = |fault| chain.outermost().fail(fault);
    for index in 0..chain.chunks {
        if context.is_stopped() {
            return Err(Error::Stopped);
        }
        let computed = chain.compute(chain.decode(index, span)?, context)?;
        let is_last = index + 1 == chain.chunks;
        let (format, bytes) = computed
            .filter(|(format, _)| is_last || format.frames == chain.chunk_frames)
            .ok_or_else(|| fail(Fault::invalid("the audio is shorter than its header says")))?;
        let chunk = seal(&format, 0, bytes.to_vec()).and_then(|sealed| read(&sealed, context));
        if chunks.send(chunk.map_err(fail)?).is_err() {
            break;
        }
    }
    Ok(())
}

fn whole(calls: &[Args<'_>], audio: AudioRef<'_>, context: &Context) -> Result<TensorValue> {
    let sealed = |value: Value<'_>| match value {
        Value::Sealed(bytes) => Ok(bytes),
        _ => Err(Fault::invalid("it gives no waveform")),
    };
    let fail = |fault| DECODE_AUDIO.fail(fault);
    let decoded = context.recordings.decode(audio).and_then(Value::waveform);
    let mut bytes = decoded.and_then(sealed).map_err(fail)?;
    for args in calls {
        let x = Tensor::parse(&bytes).map_err(fail)?;
        bytes = sealed(args.run_on(&x, context)?).map_err(|fault| args.function().fail(fault))?;
    }
    read(&bytes, context).map_err(fail)
}

fn read(sealed: &[u8], context: &Context) -> Result<TensorValue, Fault> {
    TensorValue::read(Tensor::parse(sealed)?, context.packs())
}
