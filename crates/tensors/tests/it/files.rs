use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use hadal_tensors::{Destination, Format, MxType, Result, Source, Tensor, TensorSpec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use crate::{assert_mentions, floats, tensor};

const PAIR: &str = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }\n";

fn npy(dictionary: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(dictionary.len() as u16).to_le_bytes()[..], dictionary.as_bytes(), data].concat()
}

fn npz(member: &[u8], method: CompressionMethod) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", SimpleFileOptions::default().compression_method(method)).unwrap();
    archive.write_all(member).unwrap();
    archive.finish().unwrap().into_inner()
}

/// Reads `x`, a pair of floats, from a file with these contents.
fn read(file: &str, contents: &[u8]) -> Result<Vec<u8>> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(file), contents).unwrap();
    let source = Source::open(folder.path().join(file))?;
    Ok(source.read(&TensorSpec::new("x", Format::F32, [2]))?.as_bytes().to_vec())
}

fn save(path: &Path, tensors: &[Tensor]) -> Result<()> {
    Destination::new(path, tensors.iter().map(|tensor| tensor.spec().name.as_str()))?.save(tensors)
}

fn listing(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name()));
    names.sort();
    names.into_iter().map(|name| name.into_string().unwrap()).collect()
}

#[test]
fn every_format_survives_every_container() {
    let folder = tempdir().unwrap();
    let specs = Format::ALL.map(|format| TensorSpec::new(format!("a/é {format}"), format, [3, 5]));
    let odd = [("scalar", &[][..]), ("empty", &[0, 2]), ("mapped", &[300, 300])];
    let specs = specs.into_iter().chain(odd.map(|(name, shape)| TensorSpec::new(name, Format::F32, shape)));
    let specs = specs.chain(MxType::ALL.map(|mx| TensorSpec::with_dtype(mx.name(), mx.name(), [3, 5]).unwrap()));
    let specs = specs.chain([TensorSpec::new("even", Format::E2m1, [3, 4])]);
    let tensors = Vec::from_iter(specs.map(|spec| Tensor::random(spec, 0).unwrap()));
    for name in ["new/résultats finaux", "new/out.npz", "OUT.NPZ", "out.safetensors"] {
        save(&folder.path().join(name), &tensors).unwrap();
        let source = Source::open(folder.path().join(name)).unwrap();
        assert_eq!(source.names().len(), tensors.len());
        for tensor in &tensors {
            assert_eq!(source.read(tensor.spec()).unwrap().as_bytes(), tensor.as_bytes(), "{name}: {tensor:?}");
        }
    }
}

#[test]
fn headers_of_other_writers_are_read() {
    let data = floats(&[1.0, 2.0]);
    for dictionary in [PAIR, r#"{"shape":(1L, 2L),"fortran_order":True,"descr":"=f4"}"#] {
        assert_eq!(read("x.NPY", &npy(dictionary, &data)).unwrap(), data);
    }
    let second = [b"\x93NUMPY\x02\x00", &(PAIR.len() as u32).to_le_bytes()[..], PAIR.as_bytes(), &data].concat();
    assert_eq!(read("x.npy", &second).unwrap(), data);
    assert_eq!(read("in.npz", &npz(&second, CompressionMethod::Deflated)).unwrap(), data);
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let whole = npy(PAIR, &floats(&[1.0, 2.0]));
    let huge = npy(&PAIR.replace("2,", "1099511627776,"), &[]);
    let mut corrupt = npz(&whole, CompressionMethod::Stored);
    let data = corrupt.windows(whole.len()).position(|window| window == whole).unwrap();
    corrupt[data + whole.len() - 1] ^= 1;
    for (file, contents, cause) in [
        ("x.npy", &[][..], "empty"),
        ("x.npy", &whole[..whole.len() - 1], "7 of the 8 bytes"),
        ("x.npy", &huge, "cut short"),
        ("x.npy", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("x.npy", &npy(&PAIR.replace("<f4", "|O"), &[]), "Python objects"),
        ("x.npy", &npy(&PAIR.replace("2,", "-2,"), &[]), "`shape`"),
        ("y.npy", &whole, "no array for `x`, a float32[2]; it holds `y`"),
        ("in.npz", &whole, "not a whole .npz"),
        ("in.npz", &npz(&huge, CompressionMethod::Deflated), "1099511627776 elements, not 2"),
        ("in.npz", &corrupt, "checksum"),
        ("in.safetensors", &whole, "not a whole .safetensors"),
    ] {
        assert_mentions(read(file, contents).unwrap_err(), &[file, cause]);
    }
}

#[test]
fn names_stay_inside_the_folder() {
    let root = tempdir().unwrap();
    let out = root.path().join("out");
    let named = |names: &[&str]| Vec::from_iter(names.iter().map(|name| tensor(name, Format::U8, &[1], vec![1])));
    save(&out, &named(&["../up", "..", "a\nb"])).unwrap();
    assert_eq!(listing(root.path()), ["out"]);
    assert_eq!(listing(&out), ["..%2Fup.npy", "...npy", "a%0Ab.npy"]);
    assert_mentions(save(&out, &named(&["a/b", "a%2Fb"])).unwrap_err(), &["two results"]);
}

#[test]
fn a_failed_save_changes_nothing() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("a.npy"), "earlier").unwrap();
    fs::create_dir(root.path().join("b.npy")).unwrap();
    let byte = |name, axes| tensor(name, Format::U8, &vec![1; axes], vec![1]);
    assert_mentions(save(root.path(), &[byte("a", 1), byte("b", 1)]).unwrap_err(), &["b.npy", "is a folder"]);
    assert_mentions(save(&root.path().join("a.npy/out"), &[byte("a", 1)]).unwrap_err(), &["a.npy", "is a file"]);
    // No header holds this many axes, which shows only once the first file is written.
    for path in [root.path(), &root.path().join("new/deep"), &root.path().join("new/out.npz")] {
        assert!(save(path, &[byte("a", 1), byte("c", 30_000)]).is_err());
    }
    assert_eq!(listing(root.path()), ["a.npy", "b.npy"]);
    assert_eq!(fs::read(root.path().join("a.npy")).unwrap(), b"earlier");
}

#[test]
fn large_files_are_saved_together_or_not_at_all() {
    hadal_tensors::limit_threads(std::num::NonZeroUsize::new(3));
    let (root, bytes) = (tempdir().unwrap(), 1 << 20);
    let large = |number: u8| tensor(&format!("t{number}"), Format::U8, &[bytes], vec![number; bytes]);
    let mut tensors = Vec::from_iter((0..4).map(large));
    tensors.insert(2, tensor("unfit", Format::U8, &vec![1; 30_000], vec![1]));
    assert!(save(root.path(), &tensors).is_err() && listing(root.path()).is_empty());
    tensors.remove(2);
    save(root.path(), &tensors).unwrap();
    assert_eq!(listing(root.path()), ["t0.npy", "t1.npy", "t2.npy", "t3.npy"]);
    for saved in &tensors {
        assert!(fs::read(root.path().join(format!("{}.npy", saved.spec().name))).unwrap().ends_with(saved.as_bytes()));
    }
}

#[test]
fn saved_files_have_the_usual_permissions() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("usual"), "").unwrap();
    let permissions = |file| fs::metadata(root.path().join(file)).unwrap().permissions();
    for (path, file) in [("", "a.npy"), ("a.npz", "a.npz"), ("a.safetensors", "a.safetensors")] {
        save(&root.path().join(path), &[tensor("a", Format::U8, &[1], vec![1])]).unwrap();
        assert_eq!(permissions(file), permissions("usual"), "{file}");
    }
}

#[test]
fn a_name_is_kept_or_refused() {
    let root = tempdir().unwrap();
    let named = |name| tensor(name, Format::U8, &[1], vec![1]);
    save(&root.path().join("a.npz"), &[named("nn/out:0"), named("../up")]).unwrap();
    assert!(Source::open(root.path().join("a.npz")).unwrap().names().eq(["..%2Fup", "nn/out:0"]));
    assert_mentions(save(&root.path().join("a.safetensors"), &[named("__metadata__")]).unwrap_err(), &["cannot hold"]);
    assert_mentions(save(&root.path().join("y.npy"), &[named("a"), named("b")]).unwrap_err(), &["one tensor"]);
    save(&root.path().join("y.npy"), &[named("a")]).unwrap();
    assert!(root.path().join("y.npy").is_file());
    assert_eq!(listing(root.path()), ["a.npz", "y.npy"]);
}

#[test]
fn mx_tensors_have_the_names_of_each_kind_of_file() {
    let root = tempdir().unwrap();
    let (path, spec) = (root.path().join("a.safetensors"), |dtype| TensorSpec::with_dtype(dtype, dtype, [1]).unwrap());
    let mx = |dtype, bytes: &[u8]| Tensor::from_bytes(spec(dtype), bytes.to_vec()).unwrap();
    save(&path, &[mx("float4_e2m1fn_x4", &[0x42, 0x79]), mx("float8_e8m0fnu", &[125])]).unwrap();
    let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
    assert_mentions(text, &[r#""dtype":"F4","shape":[4]"#, r#""dtype":"F8_E8M0","shape":[1]"#]);
    for (name, values) in [("float4_e2m1fn_x4", &[1.0, 2.0, -0.5, 6.0][..]), ("float8_e8m0fnu", &[0.25])] {
        let wide = Source::open(&path).unwrap().read(&TensorSpec::new(name, Format::F32, [values.len()])).unwrap();
        assert_eq!(wide.as_bytes(), floats(values));
    }
    let records = PAIR.replace("'<f4'", "[('float4_e2m1fn_x4', '<u2')]").replace("2,", "1,");
    fs::write(root.path().join("x.npy"), npy(&records, &[0x42, 0x79])).unwrap();
    let read = Source::open(root.path()).unwrap().read_as("x", &spec("float4_e2m1fn_x4"));
    assert_eq!(read.unwrap().as_bytes(), [0x42, 0x79]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_whole(kind in 0..3usize, place: prop::sample::Index, byte: u8) {
        let member = npy(PAIR, &floats(&[1.0, 2.0]));
        let (file, mut contents) = match kind {
            0 => ("x.npy", member),
            1 => ("x.npz", npz(&member, CompressionMethod::Stored)),
            _ => ("x.npz", npz(&member, CompressionMethod::Deflated)),
        };
        *place.get_mut(&mut contents) = byte;
        if let Ok(bytes) = read(file, &contents) {
            prop_assert!(bytes.len() == 8 && (kind == 0 || bytes == floats(&[1.0, 2.0])));
        }
    }
}
