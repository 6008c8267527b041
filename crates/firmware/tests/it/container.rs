//! Builds the three containers with the host's C compiler and `ar`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use hadal_firmware::{Error, Library};

const GENERATIONS: [&str; 5] = ["SUNDA", "CAYMAN", "MARIANA", "MARIANA_PLUS", "MAVERICK"];
const CORES: [&str; 8] = ["NX_ACT", "NX_DVE", "NX_POOL", "NX_PE", "NX_SP", "NX_SP", "Q7_POOL", "Q7_POOL"];
const KEYS: [(u32, &str); 5] =
    [(1, "RELEASE"), (1, "PERF"), (2, "DEBUG"), (3, "TEST"), (18, "DYNAMIC_KERNEL_LOAD_DEBUG")];
const REGIONS: [&str; 4] = ["IRAM", "DRAM", "SRAM", "EXTRAM"];

const PRELUDE: &str = r#"
typedef void (*getter)(const void **, unsigned long *);
struct descriptor { unsigned long key; getter regions[4]; };
struct slot { unsigned long count; const struct descriptor *descriptors; };
#ifndef BLOBS
#define BLOBS hidden
#endif
#define QUOTE(word) #word
#define VISIBILITY(word) __attribute__((visibility(QUOTE(word))))
"#;

const RESOLVERS: &str = "
VISIBILITY(default) int nrtucode_get_memory_image(int core, int key, int region, const void **data, unsigned long *size) {
    for (unsigned long i = 0; i < image_list[core].count; i++)
        if (image_list[core].descriptors[i].key == key)
            return image_list[core].descriptors[i].regions[region](data, size), 0;
    return 1;
}
VISIBILITY(default) void nrtucode_get_hwdecode_table(int core, int table, const void **data, unsigned long *size) {
    if (table) hwdecode_table_list[core].table(data, size); else hwdecode_table_list[core].cam(data, size);
}
";

/// Each getter's name without `_get`, and its image.
#[derive(Clone, Default)]
pub struct Images(pub Vec<(String, Vec<u8>)>);

impl Images {
    pub fn add(&mut self, stem: impl Into<String>, image: Vec<u8>) -> &mut Self {
        self.0.push((stem.into(), image));
        self
    }

    /// The four regions of a variant, as in `MARIANA_NX_PE_PERF`, of which two are empty.
    pub fn variant(&mut self, stem: &str, code_region: &str, code: &[u8], data: &[u8]) -> &mut Self {
        for region in REGIONS {
            let image = if region == code_region {
                code
            } else if region == "DRAM" {
                data
            } else {
                &[]
            };
            self.add(format!("{stem}_{region}"), image.into());
        }
        self
    }

    /// The C for one getter. An empty image has the address of the next one.
    fn getter(&self, index: usize, folder: &Path) -> String {
        let (stem, image) = &self.0[index];
        fs::write(folder.join(format!("{index}.bin")), image).unwrap();
        format!(
            r#"__asm__(".pushsection .rodata; .balign 16; .globl blob{index}; blob{index}: .incbin \"{index}.bin\"; .popsection");
            extern const char blob{index}[] VISIBILITY(BLOBS);
            VISIBILITY(hidden) void {stem}_get(const void **data, unsigned long *size) {{ *data = blob{index}; *size = {}; }}
            "#,
            image.len()
        )
    }

    fn tables(&self) -> String {
        let stems: BTreeSet<_> = self.0.iter().map(|(stem, _)| stem).collect();
        let pointer = |stem: String| if stems.contains(&stem) { stem + "_get" } else { "0".into() };
        let slots = GENERATIONS.iter().zip([0..7, 0..8, 0..8, 0..8, 1..8]);
        let cores =
            slots.flat_map(|(generation, range)| CORES[range].iter().map(move |core| format!("{generation}_{core}")));
        let (mut images, mut profilers) = (String::new(), String::new());
        for core in cores {
            let descriptors = KEYS.iter().filter_map(|(key, variant)| {
                let getters = REGIONS.map(|region| pointer(format!("{core}_{variant}_{region}")));
                (getters != ["0"; 4]).then(|| format!("{{{key}, {{{}}}}}", getters.join(",")))
            });
            images += &match Vec::from_iter(descriptors).as_slice() {
                [] => "{0, 0},".into(),
                all => format!("{{{}, (const struct descriptor[]){{{}}}}},", all.len(), all.join(",")),
            };
            profilers +=
                &format!("{{{}, {}}},", pointer(format!("{core}_PROF_CAM")), pointer(format!("{core}_PROF_TABLE")));
        }
        format!(
            "static const struct slot image_list[38] = {{{images}}};
            static const struct {{ getter cam, table; }} hwdecode_table_list[38] = {{{profilers}}};"
        )
    }

    /// A shared library; the flag `-s` strips it.
    pub fn shared(&self, flags: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let getters: String = (0..self.0.len()).map(|index| self.getter(index, folder.path())).collect();
        fs::write(folder.path().join("all.c"), [PRELUDE, &getters, &self.tables(), RESOLVERS].concat()).unwrap();
        run(folder.path(), &format!("cc -shared -fPIC {flags} all.c -o out"));
        fs::read(folder.path().join("out")).unwrap()
    }

    /// A static archive, with one member that holds no image.
    pub fn archive(&self, flags: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let mut members = String::from("other.o");
        fs::write(folder.path().join("other.c"), "int count; int count_get(void) { return count; }").unwrap();
        run(folder.path(), "cc -c other.c");
        for (index, (stem, _)) in self.0.iter().enumerate() {
            let member = format!("{}_{stem}_contents.c.o", if stem.contains("_PROF_") { "hwdecode" } else { "img" });
            fs::write(folder.path().join("one.c"), [PRELUDE, &self.getter(index, folder.path())].concat()).unwrap();
            run(folder.path(), &format!("cc -c {flags} one.c -o {member}"));
            members += &format!(" {member}");
        }
        run(folder.path(), &format!("ar rcs out {members}"));
        fs::read(folder.path().join("out")).unwrap()
    }

    pub fn library(&self) -> Library {
        open(&self.shared("-O2")).unwrap()
    }
}

fn run(folder: &Path, command: &str) {
    let words: Vec<_> = command.split_whitespace().collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn open(file: &[u8]) -> Result<Library, Error> {
    let temporary = tempfile::NamedTempFile::new().unwrap();
    fs::write(&temporary, file).unwrap();
    Library::open(&temporary)
}

/// `file` with each occurrence of `old` overwritten by `new`.
pub fn patched(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut patched = file.to_vec();
    for at in memchr::memmem::find_iter(file, old) {
        patched[at..at + new.len()].copy_from_slice(new);
    }
    assert_ne!(patched, file);
    patched
}
