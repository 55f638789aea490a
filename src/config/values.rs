//! Values that are written the same way in `mutate.toml` and on the command line.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

/// A value as TOML holds it. Numbers and strings go through the same parser.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number or a string")]
#[schemars(inline)]
enum Written {
    Number(f64),
    Text(String),
}

macro_rules! written {
    ($name:ident($value:ty), $parse:expr, $mend:literal) => {
        #[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
        #[serde(try_from = "Written")]
        #[schemars(inline)]
        pub struct $name(pub $value);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let parse: fn(&str) -> Option<$value> = $parse;
                parse(text.trim()).map(Self).ok_or_else(|| format!("`{text}` is not {}", $mend))
            }
        }

        impl TryFrom<Written> for $name {
            type Error = String;

            fn try_from(written: Written) -> Result<Self, String> {
                match written {
                    Written::Number(number) => number.to_string().parse(),
                    Written::Text(text) => text.parse(),
                }
            }
        }
    };
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

written!(
    Jobs(usize),
    |text| if text == "max" { Some(cores()) } else { text.parse().ok().filter(|jobs| (1..=1024).contains(jobs)) },
    "a number of jobs: write one from 1 to 1024, or \"max\""
);
written!(
    Time(Duration),
    |text| humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && time.as_secs() < 1 << 30),
    "a length of time: write it with a unit, such as \"30s\" or \"2m\""
);
written!(
    Size(u64),
    |text| text.parse::<bytesize::ByteSize>().ok().map(|size| size.0).filter(|&bytes| bytes >= 1 << 20),
    "an amount of memory: write it with a unit, such as \"512MiB\" or \"2GiB\""
);
written!(
    Percentage(f64),
    |text| text.trim_end_matches('%').parse().ok().filter(|share| (0.0..=100.0).contains(share)),
    "a percentage: write a number from 0 to 100"
);
