import json

import numpy as np
import pytest
from helpers import png, save, waves
from PIL import Image

from pairdata import DataError, PairFolders, PairList, PairLoader, write_flow

IMAGE = waves((8, 6))
CLEAN = "img1,img2,flow,homography\nsub/é.png,b.png,f.flo,\nb.png,sub/é.png,,H.txt\nb.png,b.png,,\n"
ROWS = [
    {"img1": "sub/é.png", "img2": "b.png", "flow": "f.flo"},
    {"Img1": "b.png", "img2": "sub\\é.png", "flow": None, "homography": "H.txt"},
    {"img1": "b.png", "img2": "b.png"},
]


@pytest.fixture
def root(tmp_path):
    save(tmp_path / "sub/é.png", IMAGE)
    save(tmp_path / "b.png", IMAGE)
    save(tmp_path / "H.txt", "1 0 2.5\n0 1 -1\n0 0 1\n")
    write_flow(tmp_path / "f.flo", np.full((6, 8, 2), 3))
    return tmp_path


def flows(root, table, **options):
    (root / "pairs.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return [
        sample["flow"][:, 2, 3].tolist() for sample in PairLoader(PairList(root / "pairs.csv", **options), what="flow")
    ]


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n,,,\n", ",,\n")),
        CLEAN.replace("img1,img2,flow", " IMG 1 ,Img_2,Flow"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("b.png", '"b.png" '),
        "sep=;\nMy pairs, 2026;;\n\n" + CLEAN.replace(",", ";"),
        ",notes,img1,img2,flow,homography\n"
        + "".join(f'{k},"two\nlines",{row}\n' for k, row in enumerate(CLEAN.split()[1:])),
        "# My pairs\n" + "\n\n".join(map(json.dumps, ROWS)),
        json.dumps(ROWS, indent=2).encode("utf-16"),
    ],
)
def test_tables_as_people_save_them(root, table):
    assert flows(root, table) == [[3, 3], [2.5, -1], [0, 0]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("left,right\nb.png,b.png", "header with the columns img1 and img2"),
        ("img1,img2,flwo\nb.png,b.png,f.flo", "line 2: unknown column 'flwo'. Did you mean 'flow'"),
        ("img1,img2,gt\nb.png,b.png,f.flo", "line 2: unknown column 'gt'"),
        ("img1,img2\nb.png,b.png,f.flo", "line 2: more cells"),
        ("title\nimg1,img2\n\nb.png,", "line 4: img2 is empty"),
        ('img1,img2,notes\nb.png,b.png,"open\nb.png,b.png,\n', "line 2: .*quotation"),
        ("img1,img2,flow,flow\nb.png,b.png,f.flo,g.flo", "line 2: .*twice"),
        ("img1,img2,flow,disparity\nb.png,b.png,f.flo,d.pfm", "line 2: .*not both"),
        ('{"img1": "b.png", "img2": "b.png"}\n{"img1": ', "line 2: not valid JSON"),
        ('{"img1": "b.png", "img2": 7}', "line 1: img2 must be a path"),
        ("img1,img2\n", "no pairs"),
        ("img1,img2\nc.png,b.png", r"c\.png: no such file"),
    ],
)
def test_what_is_ambiguous_gets_its_line_number(root, table, message):
    with pytest.raises(DataError, match=message):
        flows(root, table)


@pytest.mark.parametrize(
    "text",
    [
        "1,0,2.5\r\n0,1,-1\r\n0,0,1",
        "H from 1 to 2;;\n1;0;2,5\n;;\n0;1;-1\n0;0;1\n",
        "1\t0\t2,5\n0\t1\t−1\n0\t0\t1\n",
        '"1","0","2,5"\n"0","1","-1"\n"0","0","1"\n',
        '1,0,"2,5"\n0,1,-1\n0,0,1\n',
        "[[1. 0. 25e-1]  # x\n [0. 1. -1.]\n [0. 0. 1D0]]",
        "H = [1, 0, 2.5; 0, 1, -1; 0, 0, 1]",
        "2\n0\n5\n0\n2\n-2\n0\n0\n2",
    ],
)
def test_matrices_as_people_save_them(root, text):
    (root / "H.txt").write_bytes(text.encode("utf-16"))
    assert flows(root, CLEAN)[1] == [2.5, -1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;0;2,500\n0;1;0\n0;0;1", "line 1: '2,500' could be"),
        ("1 0 2\n\n0 1\n0 0 1", "line 3: 2 numbers"),
        ("1 0 2\n0 1 O\n0 0 1", "line 2: 'O' is not a number"),
        ("1,,0,2\n0,1,0\n0,0,1", "line 1: a cell is empty"),
        ("1,0,(2.5)\n0,1,0\n0,0,1", "line 1: .*negative"),
        ("n/a,0,2\n0,1,0\n0,0,1", "line 1: 'n/a' is not"),
        ("1 0 2\n0 1 0", "expected 3 rows"),
        ("1 0 2\n1 0 2\n0 0 1", "singular"),
    ],
)
def test_bad_matrices(root, text, message):
    save(root / "H.txt", text)
    with pytest.raises(DataError, match=rf"H\.txt.*{message}"):
        flows(root, CLEAN)


def test_disparity_matches_and_masks(root):
    (root / "d.png").write_bytes(png(8, 8, 0, [b"\x06" * 8] * 6))
    assert flows(root, "img1,img2,disparity\nb.png,b.png,d.png", disparity_scale=4) == [[-1.5, 0]]
    save(root / "m.csv", "x1,x2,y1,y2,note\n３,4,2,2.5,good\n1,2,1,1.5,fair\n")
    save(root / "mask.png", np.tile(np.arange(8) > 1, (6, 1)))
    assert flows(root, "img1,img2,corres,mask,mask2\nb.png,b.png,m.csv,mask.png,mask.png") == [[1, 0.5]]
    sample = PairLoader(PairList(root / "pairs.csv"), what="corres real2")[0]
    assert sample["corres"].tolist() == [[[3, 2], [4, 2.5]]]
    assert sample["real2"].sum() == 36


def test_pair_folders_match_by_name_and_report_the_rest(tmp_path):
    for name in ("day/0.png", "day/x/1.png", "day/2.png", "night/x/1.JPG", "night/3.png"):
        save(tmp_path / name, IMAGE)
    save(tmp_path / "night/2.png", waves((16, 12)))
    with pytest.warns(match=r"2 images are unmatched .*day/0\.png"):
        pairs = PairFolders(tmp_path / "day", tmp_path / "night")
    samples = list(PairLoader(pairs, what="name aflow"))
    assert [sample["name"] for sample in samples] == ["day/2.png -> night/2.png", "day/x/1.png -> night/x/1.JPG"]
    assert samples[0]["aflow"][:, 0, 0].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", [2, 3, 6])
@pytest.mark.parametrize("exif", [False, True])
def test_truth_speaks_of_the_image_as_it_is_delivered(root, suffix, orientation, exif):
    image = Image.fromarray(waves((8, 8)))
    image.getexif()[0x0112] = orientation
    image.save(root / f"turned.{suffix}", exif=image.getexif())
    save(root / "usable.png", np.tile(np.arange(8) > 1, (8, 1)))
    table = f"img1,img2,homography,mask2\nb.png,turned.{suffix},H.txt,usable.png"
    assert flows(root, table, exif=exif) == [[2.5, -1]]
    assert PairLoader(PairList(root / "pairs.csv", exif=exif), what="real2")[0]["real2"][:, 2:].all()
