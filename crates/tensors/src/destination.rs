//! Writing tensors to files: all of them, or none.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hadal_numerics::Format;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::{NamedTempFile, TempPath};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::container::{Container, escaped};
use crate::{Element, Error, Layout, Result, Tensor, TensorSpec, npy};

/// The longest name of a file on common file systems.
const NAME_BYTES: usize = 255;

/// Where tensors are to be saved: an `.npz`, a `.safetensors`, or else a folder of `NAME.npy`.
#[derive(Clone, Debug)]
pub struct Destination {
    path: PathBuf,
    form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Folder,
    Npy,
    Container(Container),
}

impl Destination {
    /// Refuses a path that plainly cannot take tensors of these names, so that a long run is not spent first.
    /// Nothing is created.
    pub fn new<'a>(path: impl Into<PathBuf>, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let path = path.into();
        let destination = Self { form: Container::of(&path).map_or(Form::Folder, Form::Container), path };
        destination.check(names)?;
        Ok(destination)
    }

    /// One `.npy` file, for one tensor of any name.
    pub fn npy(path: impl Into<PathBuf>) -> Result<Self> {
        let destination = Self { path: path.into(), form: Form::Npy };
        destination.check([])?;
        Ok(destination)
    }

    /// Saves the tensors, creating folders as needed. Each file is written in full under a temporary name before any
    /// takes its own, so a failure leaves earlier files as they were.
    pub fn save(&self, tensors: &[Tensor]) -> Result<()> {
        self.check(tensors.iter().map(|tensor| tensor.spec().name.as_str()))?;
        let absent = Vec::from_iter(self.folder().ancestors().take_while(|folder| !folder.exists()));
        let saved = self.stage(tensors).and_then(|staged| {
            staged.into_iter().try_for_each(|(temporary, path)| temporary.persist(path).map_err(io::Error::from))
        });
        saved.map_err(|cause| {
            absent.iter().for_each(|folder| drop(fs::remove_dir(folder)));
            Error::at(&self.path, cause)
        })
    }

    fn folder(&self) -> &Path {
        if self.form == Form::Folder { &self.path } else { parent(&self.path) }
    }

    fn check<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        if let Some(file) = self.folder().ancestors().find(|path| path.exists()).filter(|path| !path.is_dir()) {
            return Err(Error::at(file, "this is a file, where the outputs need a folder"));
        }
        let replaceable = |path: &Path| match fs::metadata(path) {
            Ok(existing) if existing.is_dir() => {
                Err(Error::at(path, "this is a folder, where the outputs need a file"))
            }
            Ok(existing) if !existing.is_file() => Err(Error::at(path, "this is not a regular file")),
            _ => Ok(()),
        };
        let mut taken = HashSet::new();
        for name in names {
            let file = file_name(name);
            if self.form == Form::Folder {
                if file.len() > NAME_BYTES {
                    return Err(Error::at(&self.path, format_args!("`{name}` is too long for a file; use an .npz")));
                }
                replaceable(&self.path.join(&file))?;
            }
            if !taken.insert(file) {
                return Err(Error::at(&self.path, format_args!("two tensors would be saved as `{}`", escaped(name))));
            }
        }
        if self.form == Form::Folder { Ok(()) } else { replaceable(&self.path) }
    }

    /// Writes each file under a temporary name, and pairs that with the name it is to take.
    fn stage(&self, tensors: &[Tensor]) -> io::Result<Vec<(TempPath, PathBuf)>> {
        fs::create_dir_all(self.folder())?;
        if self.form == Form::Folder {
            let stage = |tensor: &Tensor| {
                let mut file = temporary_in(&self.path)?;
                npy::write(tensor, &mut file)?;
                Ok((file.into_temp_path(), self.path.join(file_name(&tensor.spec().name))))
            };
            return tensors.iter().map(stage).collect();
        }
        // A link that the caller names is written through.
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let mut file = temporary_in(parent(&path))?;
        match (self.form, tensors) {
            (Form::Container(Container::Npz), _) => write_npz(tensors, &file)?,
            (Form::Container(Container::Safetensors), _) => write_safetensors(tensors, &file)?,
            (_, [tensor]) => npy::write(tensor, &mut file)?,
            _ => return Err(io::Error::other("a .npy file holds one tensor")),
        }
        Ok(vec![(file.into_temp_path(), path)])
    }
}

fn parent(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn file_name(tensor: &str) -> String {
    escaped(tensor) + ".npy"
}

/// With the permissions of any new file, where `tempfile` would make it private.
fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".hadal-").make_in(folder, |path| fs::File::create_new(path))
}

fn write_npz(tensors: &[Tensor], file: &NamedTempFile) -> io::Result<()> {
    let mut archive = ZipWriter::new(BufWriter::new(file));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for tensor in tensors {
        archive.start_file(file_name(&tensor.spec().name), options)?;
        npy::write(tensor, &mut archive)?;
    }
    archive.finish()?.flush()
}

fn write_safetensors(tensors: &[Tensor], file: &NamedTempFile) -> io::Result<()> {
    let dtype = |tensor: &Tensor| Element::Chip(tensor.spec().format).safetensors();
    let widen = |tensor| if dtype(tensor).is_some() { Ok(None) } else { as_float16(tensor).map(Some) };
    let widened: Vec<_> = tensors.iter().map(widen).collect::<Result<_>>().map_err(io::Error::other)?;
    let mut views = Vec::new();
    for (tensor, widened) in tensors.iter().zip(&widened) {
        let (spec, bytes) = (tensor.spec(), widened.as_ref().unwrap_or(tensor).as_bytes());
        let view = TensorView::new(dtype(tensor).unwrap_or(Dtype::F16), spec.shape.clone(), bytes);
        views.push((&spec.name, view.map_err(io::Error::other)?));
    }
    // The library puts a private file in the place of this one.
    let permissions = file.as_file().metadata()?.permissions();
    safetensors::serialize_to_file(views, None, file.path()).map_err(io::Error::other)?;
    fs::set_permissions(file.path(), permissions)
}

/// fp16 holds every value of the formats that safetensors has no name for.
fn as_float16(tensor: &Tensor) -> Result<Tensor> {
    let layout = Layout::new(Element::Chip(tensor.spec().format), &tensor.spec().shape[..]);
    Tensor::from_array(TensorSpec { format: Format::F16, ..tensor.spec().clone() }, &layout, tensor.as_bytes().to_vec())
}
