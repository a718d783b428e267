"""Small files, as bytes written out by hand."""

import io
import pickle
import struct

import numpy as np
from helpers import png

from pairdata.io.maps.depth import read_depth, to_inverse_depth

NAN = np.nan
FLO = b"PIEH" + struct.pack("<ii4f", 1, 2, 1.5, -2, 1e10, 1e10)


def npy(header, data):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data


FLOWS = {
    "flo": FLO,
    "flo with one component unknown": b"PIEH" + struct.pack("<ii4f", 1, 2, 1.5, -2, 3, NAN),
    "pfm, bottom row first": b"PF\n1 2\n-0.5\n" + struct.pack("<6f", np.inf, 0, 0, 1.5, -2, 0),
    "pfm, big-endian": b"PF\r\n1 2\r\n1.0\r\n" + struct.pack(">6f", NAN, 0, 0, 1.5, -2, 0),
    "kitti": png(1, 16, 2, [struct.pack(">3H", 32864, 32640, 1), struct.pack(">3H", 33000, 33000, 0)]),
    "tartanair": png(1, 16, 2, [struct.pack(">3H", 0, 32640, 32864), struct.pack(">3H", 100, 33000, 33000)]),
    "npy": npy(b"{'descr': '>f8', 'fortran_order': True, 'shape': (2, 1, 2)}\n", struct.pack(">4d", 1.5, 1e300, -2, 0)),
}


def containers(index):
    np.savez(zipped := io.BytesIO(), **index)
    np.save(single := io.BytesIO(), index)
    return [zipped.getvalue(), single.getvalue(), pickle.dumps(index, 4), pickle.dumps(index, 5)]


def read_nearness(path, markers=()):
    return to_inverse_depth(read_depth(path, markers))
