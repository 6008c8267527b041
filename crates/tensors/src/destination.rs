//! Writing tensors to files: all of them, or none.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use hadal_files::{Batch, Files, NAME_BYTES, Target, Writer};
use hadal_numerics::Format;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::container::{Container, escaped, npz_key};
use crate::{Element, Error, Layout, Result, Tensor, TensorSpec, mx, npy, threads};

/// The key under which a `.safetensors` keeps text about itself.
const METADATA: &str = "__metadata__";

/// The size of a file that pays for starting a thread.
const BYTES_FOR_A_THREAD: usize = 1 << 20;

/// Where tensors are to be saved: an `.npz`, a `.safetensors`, an `.npy` for one, or else a folder of `NAME.npy`.
#[derive(Clone, Debug)]
pub struct Destination(Form);

#[derive(Clone, Debug)]
enum Form {
    /// With the files that were claimed in it, by their tensors' names.
    Folder(PathBuf, Vec<(String, Target)>),
    File(Container, Target),
}

impl Destination {
    /// Refuses a path that plainly cannot take tensors of these names, so that a long run is not spent first.
    /// Nothing is created.
    pub fn new<'a>(path: impl Into<PathBuf>, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        Self::claim(&mut Files::default(), &path.into(), names)
    }

    /// As [`new`](Self::new), for a command that reads or writes other `files` too.
    pub fn claim<'a>(files: &mut Files, path: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let Some(container) = Container::of(path) else {
            let claim = |name: &str| match escaped(name) + ".npy" {
                file if file.len() > NAME_BYTES => {
                    Err(Error::at(path, format_args!("`{name}` is too long for a file; use an .npz")))
                }
                file => Ok((name.to_owned(), files.claim_in(path, &file)?)),
            };
            return Ok(Self(Form::Folder(path.into(), names.into_iter().map(claim).collect::<Result<_>>()?)));
        };
        check_names(container, names).map_err(|cause| Error::at(path, cause))?;
        Ok(Self(Form::File(container, files.claim_with_folders(path)?)))
    }

    /// One `.npy` file, whatever its path ends in, for one tensor of any name.
    pub fn npy(files: &mut Files, path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(Form::File(Container::Npy, files.claim_with_folders(path)?)))
    }

    /// Saves the tensors, creating folders as needed. A failure leaves earlier files as they were.
    pub fn save(&self, tensors: &[Tensor]) -> Result<()> {
        let mut batch = Batch::new();
        self.stage(&mut batch, tensors)?;
        Ok(batch.commit()?)
    }

    /// Adds the tensors' files to a batch, to be saved along with others.
    pub fn stage(&self, batch: &mut Batch, tensors: &[Tensor]) -> Result<()> {
        let names = || tensors.iter().map(|tensor| tensor.spec().name.as_str());
        match &self.0 {
            Form::Folder(path, claimed) if !names().eq(claimed.iter().map(|(name, _)| name)) => {
                Self::new(path, names())?.stage(batch, tensors)
            }
            Form::Folder(_, claimed) => stage_each(batch, tensors, claimed),
            Form::File(container, target) => {
                check_names(*container, names()).map_err(|cause| Error::at(target.path(), cause))?;
                Ok(batch.write(target, |file| match container {
                    Container::Npy => npy::write(&tensors[0], file),
                    Container::Npz => write_npz(tensors, file),
                    Container::Safetensors => write_safetensors(tensors, file),
                })?)
            }
        }
    }
}

/// Writes a file for each tensor, several at a time. One file gains nothing from threads, since its writes take turns.
fn stage_each(batch: &mut Batch, tensors: &[Tensor], claimed: &[(String, Target)]) -> Result<()> {
    let useful = tensors.iter().filter(|tensor| tensor.as_bytes().len() >= BYTES_FOR_A_THREAD).count();
    let staged = threads::map_on(useful, tensors.iter().zip(claimed), |_, (tensor, (_, target))| {
        let mut own = Batch::new();
        own.write(target, |file| npy::write(tensor, file)).map(|()| own)
    });
    Ok(staged.into_iter().try_for_each(|own| own.map(|own| batch.append(own)))?)
}

fn check_names<'a>(container: Container, names: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let mut keys = HashSet::new();
    for name in names {
        if container == Container::Safetensors && name == METADATA {
            return Err(format!("a .safetensors cannot hold a tensor called `{METADATA}`; use an .npz or a folder"));
        }
        if !keys.insert(if container == Container::Npz { npz_key(name) } else { name.to_owned() }) {
            return Err(format!("two tensors would be saved as `{name}`"));
        }
    }
    match keys.len() {
        count @ (0 | 2..) if container == Container::Npy => {
            Err(format!("a .npy file holds one tensor, and there are {count}; use an .npz or a folder"))
        }
        _ => Ok(()),
    }
}

fn write_npz(tensors: &[Tensor], file: &mut Writer) -> io::Result<()> {
    // Dropped after a failure, it would try to finish the file, and print its own complaint.
    let mut archive = ManuallyDrop::new(ZipWriter::new(file));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for tensor in tensors {
        archive.start_file(npz_key(&tensor.spec().name) + ".npy", options)?;
        npy::write(tensor, &mut *archive)?;
    }
    ManuallyDrop::into_inner(archive).finish()?.flush()
}

/// The library's own writer would make a temporary file of its own, and leave it behind on Ctrl-C.
fn write_safetensors(tensors: &[Tensor], file: &mut Writer) -> io::Result<()> {
    let stored = tensors.iter().map(|tensor| Ok((&tensor.spec().name, as_safetensor(tensor)?)));
    let mut stored: Vec<_> = stored.collect::<Result<_>>().map_err(io::Error::other)?;
    // With the widest types first, every tensor is aligned.
    stored.sort_by_key(|&(name, (dtype, ..))| (std::cmp::Reverse(dtype), name));
    let infos = stored.iter().scan(0, |end, (name, (dtype, shape, bytes))| {
        let start = std::mem::replace(end, *end + bytes.len());
        Some((name.to_string(), TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets: (start, *end) }))
    });
    let mut header = serde_json::to_vec(&Metadata::new(None, infos.collect()).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
    file.write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())?;
    stored.iter().try_for_each(|(_, (.., bytes))| file.write_all(bytes))
}

/// The type, the shape and the bytes. The shape of an `x4` tensor counts its values.
fn as_safetensor(tensor: &Tensor) -> Result<(Dtype, Vec<usize>, Cow<'_, [u8]>)> {
    let (spec, bytes) = (tensor.spec(), tensor.as_bytes());
    let ((value, _), shape) = (spec.element().values(), spec.shape_of_values());
    if value == Element::Chip(Format::E2m1) && shape.last().is_some_and(|axis| axis % 2 == 0) {
        return Ok((Dtype::F4, shape, if spec.mx.is_some() { bytes.into() } else { mx::join_nibbles(bytes).into() }));
    }
    if let Some(dtype) = value.safetensors() {
        return Ok((dtype, shape, bytes.into()));
    }
    // fp16 holds every value of the formats that safetensors has no name for.
    let wide = TensorSpec::new(&spec.name, Format::F16, &shape[..]);
    let wide = Tensor::from_array(wide, &Layout::new(value, &shape[..]), bytes.to_vec())?;
    Ok((Dtype::F16, shape, wide.as_bytes().to_vec().into()))
}
