//! Statistics of a table. The queries are the files in `statistics/`.

/// A query that `wavefeed stats` or the report runs. Any session can run it as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statistic {
    /// The name of its file, without `.sql`.
    pub name: &'static str,
    /// Its text.
    pub sql: &'static str,
}

macro_rules! statistics {
    ($($constant:ident = $name:literal,)*) => {
        impl Statistic {
            $(
                #[doc = concat!("`statistics/", $name, ".sql`")]
                pub const $constant: Self =
                    Self { name: $name, sql: include_str!(concat!("../statistics/", $name, ".sql")) };
            )*

            /// Every statistic.
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

statistics! {
    SUMMARY = "summary",
    HISTOGRAM = "histogram",
    HOURS = "hours",
    FORMATS = "formats",
    LEVELS = "levels",
    SILENT = "silent",
    CLIPPED = "clipped",
    WORDY = "wordy",
    DUPLICATES = "duplicates",
    SHARED_SPEAKERS = "shared-speakers",
    REJECTS = "rejects",
}
