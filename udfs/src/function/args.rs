//! The arguments of one call, by name.

use wavefeed_tensor::Format;

use super::arg::FromArg;
use super::{Arg, Args, Definition, Locality};

impl<'a> Args<'a> {
    pub(crate) fn function(&self) -> &'static Definition {
        self.function
    }

    pub(crate) fn locality(&self, rate: u32) -> Locality {
        (self.function.locality)(self, rate)
    }

    /// The result's rate, hop and maximum frame count, if the first argument has format `x`.
    pub(crate) fn resize(&self, x: Format) -> Option<Format> {
        self.function.resize.map_or(Some(x), |resize| (resize.apply)(self, x))
    }

    /// A copy of the arguments with one parameter set to a number.
    pub(crate) fn with_number(&self, name: &str, number: f64) -> Self {
        let mut args = self.clone();
        if let Some(arg) = self.function.position(name).and_then(|index| args.values.get_mut(index))
        {
            *arg = Arg::Number(number);
        }
        args
    }

    /// An argument that is required or has a default.
    pub(crate) fn get<T: FromArg<'a> + Default>(&self, name: &str) -> T {
        self.optional(name).unwrap_or_default()
    }

    /// An argument or its default, if it has either.
    pub(crate) fn optional<T: FromArg<'a>>(&self, name: &str) -> Option<T> {
        T::from_arg(self.resolve(name))
    }

    /// Whether the call gives this argument a value other than null.
    pub(crate) fn is_given(&self, name: &str) -> bool {
        self.given(name) != Arg::Null
    }

    pub(super) fn given(&self, name: &str) -> Arg<'a> {
        self.function
            .position(name)
            .and_then(|index| self.values.get(index).copied())
            .unwrap_or(Arg::Null)
    }

    /// The value that a parameter has when it is left out.
    pub(super) fn default(&self, name: &str) -> Arg<'static> {
        let implied = self.function.implied.and_then(|implied| implied(name, self));
        let fixed =
            || self.function.params().find(|param| param.name == name).map(|param| param.default);
        implied.or_else(fixed).unwrap_or(Arg::Null)
    }

    fn resolve(&self, name: &str) -> Arg<'a> {
        match self.given(name) {
            Arg::Null => self.default(name),
            given => given,
        }
    }
}
