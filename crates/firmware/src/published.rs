//! The published sizes and hashes of one release. They identify images; no analysis reads them.

use std::sync::LazyLock;

use crate::name::Name;

pub(crate) const RELEASE: &str = "aws-neuronx-gpsimd-customop-lib 0.21.2.0";

pub(crate) struct Published {
    pub name: Name,
    pub size: u64,
    /// Empty where only the size was published.
    pub hash_prefix: &'static str,
}

static IMAGES: LazyLock<Vec<Published>> = LazyLock::new(|| {
    let lines = include_str!("published.txt").lines().filter(|line| !line.starts_with('#'));
    let fields = lines.flat_map(|line| {
        let (stem, images) = line.split_once(' ').unwrap_or_default();
        images.split(' ').map(move |image| (stem, image))
    });
    fields.map(|(stem, image)| parse(stem, image).expect("the list is well formed")).collect()
});

fn parse(stem: &str, image: &'static str) -> Option<Published> {
    let (region, rest) = image.split_once(':')?;
    let (size, hash_prefix) = rest.split_once(':')?;
    let name = Name::parse(&format!("{stem}_{region}_get"))?;
    Some(Published { name, size: u64::from_str_radix(size, 16).ok()?, hash_prefix })
}

pub(crate) fn named(name: Name) -> Option<&'static Published> {
    IMAGES.iter().find(|image| image.name == name)
}

/// The published images with this content; there are several where engines share one.
pub(crate) fn matching(size: u64, sha256: &str) -> impl Iterator<Item = &'static Published> {
    let hashed = IMAGES.iter().filter(|image| !image.hash_prefix.is_empty());
    hashed.filter(move |image| image.size == size && sha256.starts_with(image.hash_prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_has_225_images_and_214_hashes() {
        assert_eq!(IMAGES.len(), 225);
        assert_eq!(IMAGES.iter().filter(|image| !image.hash_prefix.is_empty()).count(), 214);
    }

    #[test]
    fn a_match_needs_both_size_and_hash() {
        let hash = format!("a077f110{}", "0".repeat(56));
        let names: Vec<_> = matching(0x12ce0, &hash).map(|image| image.name.getter()).collect();
        assert_eq!(names, ["MARIANA_NX_PE_PERF_IRAM_get"]);
        assert_eq!(matching(0x12cd0, &hash).count(), 0);
        assert_eq!(matching(0x3020, &hash).count(), 0, "a size without a hash confirms nothing");
    }
}
