//! Reading tensors from files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use hadal_files::Files;
use hadal_numerics::Format;
use safetensors::SafeTensors;
use safetensors::tensor::TensorInfo;
use zip::{CompressionMethod, ZipArchive};

use crate::container::{Container, escaped, npy_stem};
use crate::error::error;
use crate::{Element, Error, Layout, Reference, Result, Tensor, TensorSpec, npy};

/// Named arrays: a folder of `NAME.npy`, an `.npz`, a `.safetensors`, or one `.npy` file.
pub struct Source {
    path: PathBuf,
    entries: BTreeMap<String, Entry>,
    files: Mutex<Files>,
}

enum Entry {
    File(PathBuf),
    Member {
        archive: ZipArchive<Cursor<Bytes>>,
        index: usize,
    },
    Safetensor {
        info: TensorInfo,
        data: Bytes,
    },
    /// Two arrays have this name.
    Repeated,
}

impl Source {
    /// Lists the arrays at `path`. None is read until it is asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut files) = (path.as_ref(), Files::default());
        let listed = match (fs::metadata(path), Container::of(path)) {
            (Err(cause), _) => Err(Error::new(cause)),
            (Ok(metadata), _) if metadata.is_dir() => list_folder(path).map_err(Error::new),
            (_, Some(Container::Npz)) => list_npz(files.map(path)?),
            (_, Some(Container::Safetensors)) => list_safetensors(files.map(path)?),
            (_, Some(Container::Npy) | None) => {
                let name = path.file_stem().unwrap_or_default().to_string_lossy();
                Ok(vec![(name.into_owned(), Entry::File(path.to_owned()))])
            }
        };
        let mut entries = BTreeMap::new();
        for (name, entry) in listed.map_err(|cause| Error::at(path, cause))? {
            entries.entry(name).and_modify(|earlier| *earlier = Entry::Repeated).or_insert(entry);
        }
        Ok(Self { path: path.to_owned(), entries, files: Mutex::new(files) })
    }

    /// The files that have been read so far. Large ones are mapped, so ask whether they are
    /// [unchanged](Files::unchanged) before trusting what was computed from their tensors.
    pub fn files(&self) -> Files {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The arrays' names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// Whether it has an array for a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.name_for(name).is_some()
    }

    /// What the array for a tensor is called here. A file's name has `%2F` for a slash, for example.
    pub fn name_for(&self, tensor: &str) -> Option<&str> {
        let entry = self.entries.get_key_value(tensor).or_else(|| self.entries.get_key_value(&escaped(tensor)));
        entry.map(|(name, _)| name.as_str())
    }

    /// The array that has the tensor's name, made to conform as [`Tensor::from_array`] describes.
    pub fn read(&self, spec: &TensorSpec) -> Result<Tensor> {
        self.read_as(&spec.name, spec)
    }

    /// As [`read`](Self::read), from the array called `name`.
    pub fn read_as(&self, name: &str, spec: &TensorSpec) -> Result<Tensor> {
        self.with_array(name, spec, |layout, bytes| Tensor::from_array(spec.clone(), layout, bytes))
    }

    /// The array called `name`, in its own type, as what a tensor should be.
    pub fn reference(&self, name: &str, spec: &TensorSpec) -> Result<Reference> {
        self.with_array(name, spec, |layout, bytes| Reference::from_array(spec, layout, bytes))
    }

    fn with_array<T>(&self, name: &str, spec: &TensorSpec, make: impl Fn(&Layout, Bytes) -> Result<T>) -> Result<T> {
        let map = |path| self.files.lock().unwrap_or_else(PoisonError::into_inner).map(path);
        let (path, array) = match self.name_for(name).map(|name| &self.entries[name]) {
            Some(Entry::File(path)) => (path, npy_array(map(path)?)),
            Some(Entry::Member { archive, index }) => (&self.path, npz_array(archive.clone(), *index, spec)),
            Some(Entry::Safetensor { info, data }) => (&self.path, safetensor_array(name, info, data)),
            Some(Entry::Repeated) => (&self.path, Err(error!("there are two arrays called `{name}`"))),
            None => (&self.path, Err(error!("there is no array for `{name}`, a {spec}; {}", self.inventory()))),
        };
        array.and_then(|(layout, bytes)| make(&layout, bytes)).map_err(|cause| match self.files().unchanged() {
            Err(changed) => changed.into(),
            Ok(()) => Error::at(path, cause),
        })
    }

    fn inventory(&self) -> String {
        const SHOWN: usize = 8;
        let names = Vec::from_iter(self.names().take(SHOWN).map(|name| format!("`{name}`"))).join(", ");
        match self.entries.len() {
            0 => "it holds no arrays".to_owned(),
            1..=SHOWN => format!("it holds {names}"),
            count => format!("it holds {names} and {} more", count - SHOWN),
        }
    }
}

fn list_folder(folder: &Path) -> io::Result<Vec<(String, Entry)>> {
    let mut entries = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        if let Some(name) = file.file_name().to_str().and_then(npy_stem) {
            entries.push((name.to_owned(), Entry::File(file.path())));
        }
    }
    Ok(entries)
}

fn list_npz(bytes: Bytes) -> Result<Vec<(String, Entry)>> {
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| error!("this is not a whole .npz: {cause}"))?;
    let member = |index| {
        let name = npy_stem(archive.name_for_index(index)?)?;
        Some((name.to_owned(), Entry::Member { archive: archive.clone(), index }))
    };
    Ok((0..archive.len()).filter_map(member).collect())
}

fn list_safetensors(bytes: Bytes) -> Result<Vec<(String, Entry)>> {
    let (header, metadata) =
        SafeTensors::read_metadata(&bytes).map_err(|cause| error!("this is not a whole .safetensors: {cause}"))?;
    let data = bytes.slice(size_of::<u64>() + header..);
    let entry = |info: &TensorInfo| Entry::Safetensor { info: info.clone(), data: data.clone() };
    Ok(metadata.tensors().into_iter().map(|(name, info)| (name, entry(info))).collect())
}

fn npy_array(file: Bytes) -> Result<(Layout, Bytes)> {
    let (layout, start) = npy::read_header(&mut &file[..])?;
    let (present, needed) = (file.len() - start, layout.bytes());
    if present < needed {
        return Err(error!("the file is cut short: it has {present} of the {needed} bytes of a {layout}"));
    }
    Ok((layout, file.slice(start..start + needed)))
}

fn npz_array(mut archive: ZipArchive<Cursor<Bytes>>, index: usize, spec: &TensorSpec) -> Result<(Layout, Bytes)> {
    let whole = archive.clone().into_inner().into_inner();
    let name = archive.name_for_index(index).unwrap_or_default().to_owned();
    let within = |cause: &dyn std::fmt::Display| error!("{name}: {cause}");
    let mut member = archive.by_index(index).map_err(|cause| within(&cause))?;
    let (layout, header) = npy::read_header(&mut member).map_err(|cause| within(&cause))?;
    // Before anything is inflated, so that no more memory is taken than the declaration calls for.
    layout.check(spec)?;
    if member.size().checked_sub(header as u64) != Some(layout.bytes() as u64) {
        return Err(within(&format_args!("its {} bytes are not those of a {layout}", member.size())));
    }
    let stored = member.data_start().filter(|_| member.compression() == CompressionMethod::Stored);
    let (data, unread) = match stored.and_then(|start| whole.get(start as usize + header..)?.get(..layout.bytes())) {
        Some(data) => (whole.slice_ref(data), data.len() as u64),
        None => {
            let mut inflated = Tensor::zeros(TensorSpec::new(&spec.name, Format::U8, [layout.bytes()]))?;
            member.read_exact(inflated.as_bytes_mut()?).map_err(|cause| within(&cause))?;
            (inflated.into_bytes(), 0)
        }
    };
    // The checksum is verified on reaching the end.
    if io::copy(&mut member.take(unread + 1), &mut io::sink()).map_err(|cause| within(&cause))? != unread {
        return Err(within(&"it is damaged: its length is not the one recorded"));
    }
    Ok((layout, data))
}

fn safetensor_array(name: &str, info: &TensorInfo, data: &Bytes) -> Result<(Layout, Bytes)> {
    let element = Element::from_safetensors(info.dtype)
        .ok_or_else(|| error!("`{name}` has the type {}, which is not one that Hadal reads", info.dtype))?;
    Ok((Layout::new(element, &info.shape[..]), data.slice(info.data_offsets.0..info.data_offsets.1)))
}
