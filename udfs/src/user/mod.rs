//! Users' own functions: their signatures and values, the registry, and batched calls.

mod batches;
mod chunks;
mod memo;
mod registry;
mod signature;
mod value;

pub(crate) use batches::call_in_batches;
pub use chunks::Chunks;
pub(crate) use memo::Attempts;
pub(crate) use registry::Registered;
pub use registry::{FunctionRecord, Functions};
pub(crate) use signature::Declaration;
pub use signature::{Parameter, Signature, Type};
pub use value::{Elements, Row, TensorValue, Value};
