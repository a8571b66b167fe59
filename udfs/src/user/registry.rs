//! The functions that one session can call.

use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::execution::SessionStateDefaults as Defaults;
use datafusion::sql::sqlparser::ast::{Expr, SelectItem};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::{Declaration, Signature, Type};
use crate::function::{Arguments, Batching, Definition, Function, FunctionError, Results};
use crate::{Error, Result, find_function};

/// The built-in functions, and the user's own that have been added.
#[derive(Clone, Debug, Default)]
pub struct Functions(Vec<Arc<Registered>>);

/// A user's function, with what it declared when it was added.
pub(crate) struct Registered {
    pub(crate) function: Box<dyn Function>,
    pub(crate) definition: &'static Definition,
    pub(super) declaration: &'static Declaration,
    pub(crate) batching: Batching,
    pub(crate) takes_chunks: bool,
    /// What follows the name in a formula: a hash of the fingerprint and the declared types.
    pub(crate) version: String,
    fingerprint: String,
    is_absent: bool,
    /// Held during a call, unless the function is concurrent.
    pub(super) turn: Mutex<()>,
}

/// What a version records of a user's function: enough to plan a build without the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionRecord {
    signature: Declaration,
    fingerprint: String,
}

impl FunctionRecord {
    /// The function's name in SQL.
    pub fn name(&self) -> &str {
        &self.signature.name
    }
}

impl Functions {
    /// The built-in functions alone.
    pub const BUILT_IN: Self = Self(Vec::new());

    /// Adds a function, unless its name is taken or its signature cannot be used in SQL.
    pub fn with(self, function: impl Function) -> Result<Self> {
        self.add(Box::new(function), false)
    }

    /// Adds a stand-in for a recorded function, unless the function itself is here. The stand-in
    /// gives the same cell keys, and fails if a cell must be computed.
    pub fn or_recorded(self, record: FunctionRecord) -> Result<Self> {
        match self.get(record.name()) {
            Some(_) => Ok(self),
            None => self.add(Box::new(Absent(record)), true),
        }
    }

    /// Looks up a function by its SQL name.
    pub fn find(&self, name: &str) -> Option<&'static Definition> {
        find_function(name).or_else(|| Some(self.get(name)?.definition))
    }

    /// The record of a user's function.
    pub fn record(&self, name: &str) -> Option<FunctionRecord> {
        self.get(name).map(|it| FunctionRecord {
            signature: it.declaration.clone(),
            fingerprint: it.fingerprint.clone(),
        })
    }

    /// Whether only a stand-in for this function is here.
    pub fn is_absent(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| it.is_absent)
    }

    pub(crate) fn users(&self) -> &[Arc<Registered>] {
        &self.0
    }

    fn get(&self, name: &str) -> Option<&Arc<Registered>> {
        self.0.iter().find(|it| it.definition.name == name)
    }

    fn add(mut self, function: Box<dyn Function>, is_absent: bool) -> Result<Self> {
        let (Signature(definition), batching) = (function.signature(), function.batching());
        let refuse = |problem| Error::Signature { function: definition.name, problem };
        let declaration = definition.declared.ok_or_else(|| refuse(TAKEN))?;
        if self.get(definition.name).is_some() {
            return Err(refuse("two functions have this name; give one of them another"));
        }
        check(declaration, batching).map_err(refuse)?;
        let takes_chunks = function.takes_chunks();
        let takes_tensor = declaration.parameters.first().is_some_and(|it| it.kind == Type::Tensor);
        if takes_chunks && (batching.is_batched() || !takes_tensor) {
            return Err(refuse(
                "only a first parameter that is a tensor can come in chunks, and not in batches",
            ));
        }
        let fingerprint = function.fingerprint();
        let Declaration { parameters, returns, random, .. } = declaration;
        let hashed = json!([fingerprint, parameters, returns, random]).to_string();
        self.0.push(Arc::new(Registered {
            function,
            definition,
            declaration,
            batching,
            takes_chunks,
            version: format!("{:032x}", xxh3_128(hashed.as_bytes())),
            fingerprint,
            is_absent,
            turn: Mutex::new(()),
        }));
        Ok(self)
    }
}

const TAKEN: &str = "SQL or a built-in function has this name already; give it another";

fn check(declared: &Declaration, batching: Batching) -> Result<(), &'static str> {
    let Declaration { name, parameters, random, .. } = declared;
    let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_');
    let is_reserved = |name: &str| name == "draw" || *random && name == "row";
    let repeats =
        |index: usize| parameters[..index].iter().any(|it| it.name == parameters[index].name);
    if !name.chars().all(is_plain) || !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        Err("a name must be of lower-case letters, digits and underscores")
    } else if is_taken(name) {
        Err(TAKEN)
    } else if parameters.iter().any(|it| is_reserved(&it.name)) {
        Err("random draws use the parameter names `draw` and `row`; choose another")
    } else if (0..parameters.len()).any(repeats) {
        Err("two parameters have the same name")
    } else if parameters.iter().any(|it| it.kind.has_struct()) {
        Err("a parameter cannot be a struct; pass its fields")
    } else if batching.size == Some(0)
        || batching.seconds.is_some_and(|it| it.is_nan() || it <= 0.0)
    {
        Err("a batch's size and seconds must be above 0")
    } else {
        Ok(())
    }
}

fn is_taken(name: &str) -> bool {
    let is = |own: &str, aliases: &[String]| own == name || aliases.iter().any(|it| it == name);
    // Words such as `top` and `extract` have a syntax of their own.
    let is_call = |arguments: &str| {
        let sql = format!("SELECT {name}({arguments}), {name}({arguments})");
        let select =
            Parser::new(&GenericDialect).try_with_sql(&sql).and_then(|mut it| it.parse_select());
        let is_call =
            |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(Expr::Function(_)));
        select.is_ok_and(|select| select.projection.iter().filter(|it| is_call(it)).count() == 2)
    };
    !["x", "x, y"].into_iter().all(is_call)
        || matches!(name, "unnest" | "columns")
        || name.starts_with("__")
        || find_function(name).is_some()
        || Defaults::default_scalar_functions().iter().any(|it| is(it.name(), it.aliases()))
        || Defaults::default_higher_order_functions().iter().any(|it| is(it.name(), it.aliases()))
        || Defaults::default_aggregate_functions().iter().any(|it| is(it.name(), it.aliases()))
        || Defaults::default_window_functions().iter().any(|it| is(it.name(), it.aliases()))
}

/// A function that a version has recorded, and whose code was not given.
struct Absent(FunctionRecord);

impl Function for Absent {
    fn signature(&self) -> Signature {
        Signature::of(self.0.signature.clone())
    }

    fn fingerprint(&self) -> String {
        self.0.fingerprint.clone()
    }

    fn call(&self, _: Arguments<'_>) -> Result<Results, FunctionError> {
        Err(FunctionError::fatal(format!(
            "a cell is missing, so the build needs the code of {0}; give it with functions=[…] in Python, or with --functions FILE.py, or if it is a run, with models={{…}} or --model {0}=RUN",
            self.0.name()
        )))
    }
}

impl fmt::Debug for Registered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.definition.name, self.version)
    }
}
