//! A call site: one call of a wavefeed function in a logical plan.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};
use wavefeed_tensor::AudioRef;

use super::{Arg, Args, Batching, Definition, Draws, Param, Udf};
use crate::program::calls_on_audio;

/// A call in a logical plan, with its arguments by name.
#[derive(Clone, Copy, Debug)]
pub struct CallSite<'a> {
    /// The function called.
    pub function: &'static Definition,
    call: &'a ScalarFunction,
    udf: &'a Udf,
}

impl<'a> CallSite<'a> {
    /// Returns the call if `expr` is a call of a wavefeed function.
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        let udf = call.func.inner().downcast_ref::<Udf>()?;
        Some(Self { function: udf.function, call, udf })
    }

    /// How the function's rows are batched, if it is a user's function.
    pub fn user_batching(&self) -> Option<Batching> {
        self.udf.user.as_ref().map(|user| user.batching)
    }

    /// Whether the function is a user's own.
    pub fn is_user(&self) -> bool {
        self.udf.user.is_some()
    }

    /// The same call in a form that DataFusion may merge with equal calls. DataFusion would also
    /// evaluate that form while planning, if all its arguments were constant.
    pub fn mergeable(&self) -> Expr {
        ScalarUDF::from(self.udf.immutable()).call(self.call.args.clone())
    }

    /// Passes a reference to each user's function that takes chunks, where its first argument is a
    /// chain of calls on that reference. The call then computes the chain itself, chunk by chunk.
    pub fn stream_arguments(expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let streamed = |part: &Expr| {
            let CallSite { call, udf, .. } = CallSite::of(part)?;
            udf.user.as_ref().filter(|user| user.takes_chunks)?;
            let (chain, rest) = call.args.split_first()?;
            let (audio, _) = calls_on_audio(chain)?;
            audio.get_type(schema).ok().filter(AudioRef::is_type)?;
            let args = [audio].into_iter().chain(rest).cloned().collect();
            Some(ScalarUDF::from(udf.with_chain(chain.clone())).call(args))
        };
        let rewrite = |part| Ok(streamed(&part).map_or(Transformed::no(part), Transformed::yes));
        Ok(expr.transform_up(rewrite)?.data)
    }

    pub(crate) fn version(&self) -> String {
        self.udf.version()
    }

    /// The expression given for a parameter.
    pub fn arg(&self, name: &str) -> Option<&'a Expr> {
        self.call.args.get(self.function.position(name)?)
    }

    /// Whether a parameter is given something other than null.
    pub fn has(&self, name: &str) -> bool {
        self.literals().is_given(name)
    }

    /// A parameter's text value, if the argument is a literal or left to its default.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.literals().optional(name)
    }

    /// The same call with some arguments replaced.
    pub fn with(&self, changes: impl IntoIterator<Item = (&'static str, Expr)>) -> Expr {
        let mut call = self.call.clone();
        for (name, value) in changes {
            if let Some(arg) =
                self.function.position(name).and_then(|index| call.args.get_mut(index))
            {
                *arg = value;
            }
        }
        Expr::ScalarFunction(call)
    }

    /// Whether the call itself makes a random draw. Draws inside its arguments do not count.
    pub fn draws(&self) -> bool {
        match self.function.draws {
            Draws::Never => false,
            Draws::Always => true,
            Draws::When(draws) => draws(&self.literals()),
        }
    }

    /// The parameters that treat text as a file path, with their arguments.
    pub fn path_args(&self) -> impl Iterator<Item = (&'static str, &'a Expr)> {
        self.args().filter(|(param, _)| param.takes_paths()).map(|(param, arg)| (param.name, arg))
    }

    /// The arguments that are given and are not known to equal their default.
    pub(crate) fn non_default_args(&self) -> impl Iterator<Item = (&'static Param, &'a Expr)> {
        let literals = self.literals();
        let varies = |(param, arg): (&Param, &Arg<'_>)| {
            !param.required && !param.hidden && matches!(arg, Arg::Varying)
        };
        let defaults_known = self.function.implied.is_none()
            || !self.function.params().zip(&literals.values).any(varies);
        self.args().filter(move |(param, _)| match literals.given(param.name) {
            Arg::Null => false,
            given => !defaults_known || given != literals.default(param.name),
        })
    }

    /// The call without the arguments that it leaves out and that its function gained later.
    pub(crate) fn as_first_released(&self) -> Expr {
        let kept = self.args().filter(|(param, _)| !param.is_added || self.has(param.name));
        self.call.func.call(kept.map(|(_, arg)| arg.clone()).collect())
    }

    /// The arguments, if all except `name` are literals that the kernel can be called with.
    pub(crate) fn literals_except(&self, name: &str) -> Option<Args<'a>> {
        let literals = self.literals();
        let is_known = |(param, arg): (&Param, &Arg<'_>)| match arg {
            Arg::Varying => param.name == name,
            Arg::Null => !param.required,
            _ => true,
        };
        self.function.params().zip(&literals.values).all(is_known).then_some(literals)
    }

    pub(crate) fn args(&self) -> impl Iterator<Item = (&'static Param, &'a Expr)> + use<'a> {
        self.function.params().zip(&self.call.args)
    }

    /// The arguments, with [`Arg::Varying`] for each one that is not a literal.
    pub(crate) fn literals(&self) -> Args<'a> {
        let literal = |arg: &'a Expr| arg.as_literal().map_or(Arg::Varying, Arg::from_scalar);
        Args { function: self.function, values: self.call.args.iter().map(literal).collect() }
    }
}
