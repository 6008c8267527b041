"""The chip's limits on tiles."""

from .._storage import PARTITIONS, PSUM_BANK_BYTES, PSUM_BANKS, SBUF_BYTES, usable_sbuf
from ..isa import get_nc_version


class TileSize:
    """The limits on tiles. Those of SBUF depend on the target."""

    pmax = PARTITIONS
    """The most partitions of a tile."""
    gemm_stationary_fmax = 128
    """The most columns of a matmul's stationary operand."""
    gemm_moving_fmax = 512
    """The most columns of a matmul's moving operand that every target takes."""
    bn_stats_fmax = 512
    """The most elements in a partition of `nisa.bn_stats`."""
    psum_bank_fmax = psum_fmax = PSUM_BANK_BYTES // 4
    """The fp32 elements in a partition of one bank of PSUM."""
    psum_bank_fmax_bytes = PSUM_BANK_BYTES
    psum_num_banks = PSUM_BANKS
    psum_min_align = 4
    sbuf_min_align = 1

    @property
    def sbuf_fmax_bytes(self) -> int:
        """The bytes of one partition of SBUF that a kernel can use."""
        return usable_sbuf(get_nc_version())

    total_available_sbuf_size = sbuf_fmax_bytes

    @property
    def sbuf_fmax(self) -> int:
        """The fp32 elements of one partition of SBUF that a kernel can use."""
        return self.sbuf_fmax_bytes // 4

    @property
    def sbuf_size_bytes(self) -> int:
        """The bytes of all of SBUF."""
        return SBUF_BYTES[get_nc_version()] * PARTITIONS


tile_size = TileSize()
