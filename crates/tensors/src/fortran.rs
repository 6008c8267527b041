//! Reorders an array whose first axis varies fastest.

/// The side of a square of elements whose rows and columns both stay in the cache.
const TILE: usize = 32;

/// Copies elements of 1, 2, 4 or 8 bytes from Fortran order into C order.
pub(crate) fn to_c_order(shape: &[usize], width: usize, from: &[u8], to: &mut [u8]) {
    let axes = Vec::from_iter(shape.iter().copied().filter(|&axis| axis != 1));
    match width {
        _ if from.is_empty() => {}
        1 => reverse_axes(&axes, from, to),
        2 => reverse_axes::<[u8; 2]>(&axes, from.as_chunks().0, to.as_chunks_mut().0),
        4 => reverse_axes::<[u8; 4]>(&axes, from.as_chunks().0, to.as_chunks_mut().0),
        _ => reverse_axes::<[u8; 8]>(&axes, from.as_chunks().0, to.as_chunks_mut().0),
    }
}

/// Transposes the matrix of the first and the last axis, at each index of those between.
fn reverse_axes<T: Copy>(axes: &[usize], from: &[T], to: &mut [T]) {
    let &[rows, ref middle @ .., columns] = axes else { return to.copy_from_slice(from) };
    let matrices: usize = middle.iter().product();
    for matrix in 0..matrices {
        // The same index along the middle axes, counted in C order.
        let (mirrored, _) = middle.iter().fold((0, matrix), |(c, rest), &axis| (c * axis + rest % axis, rest / axis));
        for first_row in (0..rows).step_by(TILE) {
            for first_column in (0..columns).step_by(TILE) {
                for row in first_row..rows.min(first_row + TILE) {
                    for column in first_column..columns.min(first_column + TILE) {
                        to[(row * matrices + mirrored) * columns + column] =
                            from[(column * matrices + matrix) * rows + row];
                    }
                }
            }
        }
    }
}
