//! The names of getters: `GENERATION_CLASS_ENGINE_VARIANT_REGION_get`.

use std::fmt;
use std::str::FromStr;

use hadal_isa::{Engine, Generation};
use serde::{Serialize, Serializer};

use crate::Error;

/// Defines an enum whose values are spelled as getters spell them.
macro_rules! field {
    ($(#[$doc:meta])* $name:ident { $($value:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub(crate) enum $name { $(#[serde(rename = $text)] $value,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$value,)*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self { $(Self::$value => $text,)* })
            }
        }
    };
}

field! {
    /// NX is an engine's sequencer; Q7 is Pool's compute core.
    Class { Nx = "NX", Q7 = "Q7", }
}

field! {
    /// How an image was built. Within a family, later variants have more strings.
    Variant {
        Release = "RELEASE",
        Perf = "PERF",
        Test = "TEST",
        Debug = "DEBUG",
        KernelPerf = "DYNAMIC_KERNEL_LOAD_PERF",
        KernelTest = "DYNAMIC_KERNEL_LOAD_TEST",
        KernelDebug = "DYNAMIC_KERNEL_LOAD_DEBUG",
        Prof = "PROF",
    }
}

field! {
    /// Where an image is loaded.
    Region {
        Iram = "IRAM",
        Dram = "DRAM",
        Sram = "SRAM",
        Extram = "EXTRAM",
        Cam = "CAM",
        Table = "TABLE",
        Object0 = "EXTISA_0_SO",
        Json0 = "EXTISA_0_JSON",
        Object1 = "EXTISA_1_SO",
        Json1 = "EXTISA_1_JSON",
        Object2 = "EXTISA_2_SO",
        Json2 = "EXTISA_2_JSON",
        Object3 = "EXTISA_3_SO",
        Json3 = "EXTISA_3_JSON",
    }
}

impl Variant {
    /// The variant under its later name: SUNDA's RELEASE became PERF.
    pub fn modern(self) -> Self {
        if self == Self::Release { Self::Perf } else { self }
    }

    pub fn logs(self) -> bool {
        matches!(self, Self::Debug | Self::KernelDebug)
    }

    /// Orders variants by how much their strings tell, and then by how usual they are.
    pub fn detail(self) -> (u8, bool) {
        let strings = match self {
            Self::Debug | Self::KernelDebug => 2,
            Self::Test | Self::KernelTest => 1,
            _ => 0,
        };
        (strings, self <= Self::Debug)
    }
}

/// The processor that a firmware runs on: an engine of a generation.
///
/// It parses from `GENERATION/ENGINE` in any letter case, as in `MARIANA/PE`. Pool's compute core is `Q7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Core {
    pub(crate) generation: Generation,
    pub(crate) class: Class,
    pub(crate) engine: Engine,
}

impl Core {
    pub(crate) fn generation_name(self) -> String {
        self.generation.name().to_ascii_uppercase()
    }

    pub(crate) fn engine_name(self) -> String {
        match (self.class, self.engine) {
            (Class::Nx, engine) => engine.to_string(),
            (Class::Q7, Engine::Pool) => "Q7".into(),
            (Class::Q7, engine) => format!("Q7_{engine}"),
        }
    }
}

impl fmt::Display for Core {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.generation_name(), self.engine_name())
    }
}

impl Serialize for Core {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Core {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let generations = Generation::ALL.map(|generation| generation.name().to_ascii_uppercase()).join(", ");
        let engines = Engine::ALL.map(Engine::name).join(", ") + ", Q7";
        let Some((generation, engine)) = text.split_once('/') else {
            let choices = format!("the generations are {generations}; the engines are {engines}");
            return Err(Error::Choice(format!("`{text}` is not GENERATION/ENGINE, as in MARIANA/PE; {choices}")));
        };
        let unknown =
            |kind, name, choices| Error::Choice(format!("unknown {kind} `{name}`; the choices are {choices}"));
        let generation =
            generation.replace('-', "_").parse().map_err(|_| unknown("generation", generation, generations))?;
        let spelled = engine.to_ascii_uppercase().replace('/', "_");
        let (class, name) = match spelled.strip_prefix("Q7_") {
            Some(name) => (Class::Q7, name),
            None if spelled == "Q7" => (Class::Q7, "POOL"),
            None => (Class::Nx, spelled.strip_prefix("NX_").unwrap_or(&spelled)),
        };
        let engine = name.parse().map_err(|_| unknown("engine", engine, engines))?;
        Ok(Self { generation, class, engine })
    }
}

/// What a getter's name says about its image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name {
    pub core: Core,
    pub variant: Variant,
    pub region: Region,
}

impl Name {
    pub fn parse(getter: &str) -> Option<Self> {
        let generations = Generation::ALL.map(|generation| (generation, generation.name().to_ascii_uppercase()));
        let (generation, rest) = longest(getter, generations)?;
        let (class, rest) = longest(rest, spelled(Class::ALL))?;
        let (engine, rest) = longest(rest, spelled(&Engine::ALL))?;
        let (variant, rest) = longest(rest, spelled(Variant::ALL))?;
        let (region, rest) = longest(rest, spelled(Region::ALL))?;
        (rest == "get").then_some(Self { core: Core { generation, class, engine }, variant, region })
    }

    pub fn getter(self) -> String {
        let Self { core, variant, region } = self;
        format!("{}_{}_{}_{variant}_{region}_get", core.generation_name(), core.class, core.engine)
    }
}

fn spelled<T: Copy + fmt::Display>(values: &[T]) -> impl Iterator<Item = (T, String)> {
    values.iter().map(|value| (*value, value.to_string()))
}

/// The longest of `choices` that `text` starts with, and what follows the `_` after it.
fn longest<T>(text: &str, choices: impl IntoIterator<Item = (T, String)>) -> Option<(T, &str)> {
    let matches =
        choices.into_iter().filter_map(|(value, word)| Some((value, text.strip_prefix(&word)?.strip_prefix('_')?)));
    matches.min_by_key(|(_, rest)| rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_that_hold_underscores_are_matched_longest_first() {
        let getter = "MARIANA_PLUS_Q7_POOL_DYNAMIC_KERNEL_LOAD_PERF_EXTISA_2_JSON_get";
        let name = Name::parse(getter).unwrap();
        assert_eq!(name.core.to_string(), "MARIANA_PLUS/Q7");
        assert_eq!((name.variant, name.region), (Variant::KernelPerf, Region::Json2));
        assert_eq!(name.getter(), getter);
        assert_eq!(Name::parse("MARIANA_NX_PE_PERF_IRAM_get.data"), None);
    }

    #[test]
    fn cores_parse_as_people_type_them() {
        for (typed, core) in [
            ("mariana-plus/Pe", "MARIANA_PLUS/PE"),
            ("v3/nx/vector", "CAYMAN/DVE"),
            ("sunda/q7_pool", "SUNDA/Q7"),
            ("trn3/q7", "MARIANA/Q7"),
        ] {
            assert_eq!(typed.parse::<Core>().unwrap().to_string(), core);
        }
    }
}
