"""Tables whose columns, and files of matches whose headers, have other names than ours."""

import json
import warnings

import numpy as np
import pytest
from helpers import save, waves

from pairdata import DataError, PairList, PairLoader, write_flow
from pairdata.specs import build

SHIFT = "1,0,2.5,0,1,-1,0,0,1"
RIGHT_HALF = np.tile(np.arange(8) > 3, (6, 1))


@pytest.fixture
def root(tmp_path):
    for name in ("a.png", "b.png", "small.jpg"):
        save(tmp_path / name, waves((8, 6)))
    for name in ("H", "H.mat3", "H.txt"):
        save(tmp_path / name, "1 0 2.5\n0 1 -1\n0 0 1\n")
    for name in ("m.png", "masks/0.bmp"):
        save(tmp_path / name, RIGHT_HALF)
    write_flow(tmp_path / "f.flo", np.full((6, 8, 2), (2.5, -1)))
    return tmp_path


def pairs(root, names, cells, **options):
    return PairList(save(root / "pairs.csv", f"img1,img2,{names}\na.png,b.png,{cells}\n"), **options)


def sample(*arguments, **options):
    return PairLoader(pairs(*arguments, **options), what="flow mask visible")[0]


@pytest.mark.parametrize(
    ("names", "cells", "columns"),
    [
        ("h11,h12,h13,h21,h22,h23,h31,h32,h33", SHIFT, None),
        ("H_00,H_01,H_02,H_10,H_11,H_12,H_20,H_21,H_22", SHIFT, None),
        ("h11,h12,h13,h21,h22,h23", '1,0,"2,5",0,1,-1', None),
        ("homography", f'"{SHIFT}"', None),
        ("homography", '"[[2, 0, 5], [0, 2, -2], [0, 0, 2]]"', None),
        ("dx,dy", "2.5,-1", {"dx": "h13", "DY": "h23"}),
        ("H", "H", {"H": "homography"}),
        ("motion,H", "f.flo,H", {"motion": "flow", "H": None}),
    ],
)
def test_truth_in_the_row_or_under_a_mapped_name(root, names, cells, columns):
    assert sample(root, names, cells, columns=columns)["flow"][:, 2, 3].tolist() == [2.5, -1]


def test_mapped_images_in_json_and_in_a_spec(root):
    row = {"left": "a.png", "right": "b.png", "H": [[1, 0, 2.5], [0, 1, -1], [0, 0, 1]]}
    table = save(root / "pairs.jsonl", json.dumps(row))
    made = build(f"PairList({str(table)!r}, columns={{'left': 'img1', 'right': 'img2', 'H': 'homography'}})")
    assert made.get_pair(0, "flow")[2]["flow"][2, 3].tolist() == [2.5, -1]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("M", f'"{SHIFT}"'),
        ("H", "H"),
        ("", "H"),
        ("label", "not_downloaded.npy"),
        ("flow,valid", "f.flo,m.png"),
        ("flow,occ", "f.flo,m.png"),
        ("flow,flow_scale", "f.flo,20"),
    ],
)
def test_what_may_be_truth_is_refused_until_it_is_ignored(root, names, cells):
    with pytest.raises(DataError, match=r"pairs\.csv, line 2: unknown column .*columns="):
        pairs(root, names, cells)
    assert len(pairs(root, names, cells, columns=dict.fromkeys(set(names.split(",")) - {"flow"}))) == 1


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("dx,dy", "2.5,-1"),
        ("shiftX,shiftY", "2.5,-1"),
        ("angle", "30"),
        ("angle", "5°"),
        ("shift", "8 px"),
        ("ox,oy", "2,1"),
        ("crop_left,crop_top", "2,1"),
        ("a,b,c,e,f,g", "1,0,2,0,1,0"),
        ("label", '"[2, 1]"'),
        ("flow,sky", "f.flo,m.png"),
        ("flipped", "yes"),
        ("c0,c1,c2,c3,c4,c5,c6,c7,c8", SHIFT),
        ("offset", '"(2, 1)"'),
        ("T", "H.mat3"),
        ("flow,extra", "f.flo,masks/0.bmp"),
        ("frame_shift_x,frame_shift_y", "-8,0"),
        ("view_dx,view_dy", "-8,0"),
    ],
)
def test_any_other_column_that_could_bear_on_a_label_is_named_in_a_warning(root, names, cells):
    unknown = [name for name in names.split(",") if name != "flow"]
    with pytest.warns(UserWarning, match=f"column.*'{unknown[0]}'.*pairdata info") as warned:
        summary = pairs(root, names, cells).summary()
    assert len(warned) == 1
    assert [each["name"] for each in summary.unused if each["warned"]] == unknown
    with warnings.catch_warnings(action="error"):
        pairs(root, names, cells, columns=dict.fromkeys(unknown))


def test_a_column_is_reported_even_if_only_a_late_row_lacks_truth(root):
    rows = "a.png,b.png,f.flo,3\n" * 50 + "a.png,b.png,,3\n"
    with pytest.warns(UserWarning, match="'weight'"):
        PairList(save(root / "pairs.csv", "img1,img2,flow,weight\n" + rows))


def test_numbers_beside_ground_truth_are_in_the_summary_alone(root):
    with warnings.catch_warnings(action="error"):
        summary = pairs(root, "flow,weight", "f.flo,0.5").summary()
    assert summary.unused == [{"kind": "column", "name": "weight", "count": 1, "warned": False}]


@pytest.mark.filterwarnings("ignore:.*pairdata info")
@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("id,weight,note,date", "7,0.5,rotated a bit,2020-01-05 10:00"),
        ("w,h,w1,h1,w2,h2", "8,6,8,6,8,6"),
        ("img1_id,img2_id,time_offset,valid", "3,4,0.2,1"),
        ("original,gps,name", 'small.jpg,"48.1, 11.5",a.png'),
        ("dx,dy,scale", "0,0,1"),
        ("num_matches,mean_flow,iso,temperature", "120,0.3,400,21"),
    ],
)
def test_plain_columns_are_ignored(root, names, cells):
    assert not sample(root, names, cells)["flow"].any()


def test_masks_of_either_sense_and_occlusions(root):
    assert (sample(root, "flow,valid", "f.flo,m.png", columns={"valid": "mask"})["mask"] == RIGHT_HALF).all()
    assert (sample(root, "flow,invalid", "f.flo,m.png")["mask"] == ~RIGHT_HALF).all()
    hidden = sample(root, "flow,occluded", "f.flo,m.png")
    assert hidden["mask"].all()
    assert hidden["visible"][3].tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    ("names", "cells", "options", "message"),
    [
        ("h11,h12,h13,h21,h22,h23,h31", "1,0,2,0,1,0,0", {}, "lacks h32"),
        ("h13", "2", {}, "lacks h23"),
        ("h13,h23", "-9999,-9999", {}, "marker"),
        ("h13,h23", '"2,500",0', {}, "h13 must be a number"),
        ("homography,h13,h23", "H,1,1", {}, "not both"),
        ("flow", "f.flo", {"columns": {"vaild": "mask"}}, "no such column"),
        ("flow", "f.flo", {"columns": {"flow": "flwo"}}, "Did you mean 'flow'"),
        ("flow", "f.flo", {"disparity_scale": 4}, "disparity_scale would have no effect"),
        ("flow", "f.flo", {"mask_encoding": "alpha"}, "mask_encoding would have no effect"),
        ("homography", "H", {"flow_encoding": "dsec"}, "flow_encoding would have no effect"),
    ],
)
def test_what_cannot_be_applied_is_refused(root, names, cells, options, message):
    with pytest.raises(ValueError, match=message):
        pairs(root, names, cells, **options)


def matches(root, text, **options):
    save(root / "m.csv", text)
    return pairs(root, "corres", "m.csv", **options).get_pair(0, "corres")[2]["corres"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "x0,x1,y0,y1\n1,3,2,4",
        "x2,y2,x1,y1\n3,4,1,2",
        "x 1 (px);x 2 (px);y 1 (px);y 2 (px)\n1;3;2;4",
        "# x1 x2 y1 y2\n1 3 2 4",
        "dst_x,dst_y,src_x,src_y,score\n3,4,1,2,0.9",
        "row_a\tcol_a\trow_b\tcol_b\n2\t1\t4\t3",
        "query_x,query_y,ref_x,ref_y\n1,2,3,4",
        "x,y,x,y\n1,2,3,4",
        "leftY leftX rightY rightX\n2 1 4 3",
        "targetX targetY sourceX sourceY\n3 4 1 2",
        "target_x,target_y,src_x,src_y\n3,4,1,2",
        "next_x,next_y,prev_x,prev_y\n3,4,1,2",
        "target_x,target_y,query_x,query_y\n3,4,1,2",
        "# x1 y1 x2 y2 in pixels\n1 2 3 4",
        "V1 V2 V3 V4\n1 2 3 4",
        "# one match per row\n# 96 64 96 64\n1 2 3 4",
        "x1,x2,y1,y2\n#N/A,3,2,4\n1,3,2,4",
        "0,1,2,3\n1,2,3,4",
        ",0,1,2,3\n0,1,2,3,4",
        ",xA,yA,xB,yB\n0,1,2,3,4",
        "Matches from this morning\n1 2 3 4",
        "Matches from this morning,,,\n1,2,3,4\n5,5,-1,-1\n5,5,nan,nan\n5,5,-9999,-9999",
    ],
)
def test_headers_of_matches(root, text):
    assert matches(root, text) == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize("header", ["a,b,c,d", "x,y,dx,dy", "x,y,u,v", "# x y u v", "lon,lat,east,north"])
def test_a_header_that_says_no_order_is_not_read_by_position(root, header):
    with pytest.raises(DataError, match=r"m\.csv: its header.*columns="):
        matches(root, f"{header}\n1,3,2,4")
    names = header.lstrip("# ").replace(",", " ").split()
    columns = dict(zip(names, ("x1", "x2", "y1", "y2"), strict=True))
    assert matches(root, f"{header}\n1,3,2,4", columns=columns) == [[[1, 2], [3, 4]]]


def test_files_far_too_large_are_refused_unread(root):
    for name, size in (("H.txt", 10**6), ("pairs.csv", 2 * 10**9)):
        made = pairs(root, "homography", "H.txt")
        with open(root / name, "ab") as file:
            file.truncate(size)
        with pytest.raises(DataError, match=f"{name}: .*over the limit"):
            made.get_pair(0, "flow") if name == "H.txt" else PairList(root / name)


@pytest.mark.parametrize(
    "extra",
    [{"gt": {"homography": "H"}}, {"files": ["f.flo"]}, {"a": {"mask": "m.png"}}],
)
def test_truth_within_a_json_object(root, extra):
    table = save(root / "pairs.jsonl", json.dumps({"img1": "a.png", "img2": "b.png", "meta": {"id": 7}, **extra}))
    with pytest.raises(DataError, match="unknown column"):
        PairList(table)
    assert len(PairList(table, columns=dict.fromkeys(extra))) == 1
    if "gt" in extra:
        mapped = PairList(table, columns={"gt/homography": "homography"})
        assert mapped.get_pair(0, "flow")[2]["flow"][2, 3].tolist() == [2.5, -1]


def test_accents_as_macos_writes_them(root):
    save(root / "\u00e9.flo", "").write_bytes((root / "f.flo").read_bytes())
    assert sample(root, "flow", "e\u0301.flo")["flow"][:, 2, 3].tolist() == [2.5, -1]


def test_matches_in_shares_of_the_sides(root):
    with pytest.raises(DataError, match="normalised coordinates"):
        matches(root, "0.1 0.2 0.3 0.4\n" * 3)


def test_a_header_of_matches_with_a_name_too_many_is_not_passed_over(root):
    with pytest.raises(DataError, match="one name for each column"):
        matches(root, "y1,x1,y2,x2,score\n2,1,4,3")


def test_a_row_that_ends_early_is_pointed_out(root):
    with pytest.warns(UserWarning, match="line 3: it ends before 'flow'"):
        assert len(pairs(root, "flow", "f.flo\nb.png,a.png")) == 2


def test_a_matrix_in_numpys_print_style_after_a_file_name(root):
    table = pairs(root, "homography", "H.txt\nb.png,a.png,[[1.e+00 0. 5.] [0. 1. 0.] [0. 0. 1.]]")
    assert table.get_pair(1, "homography")[2]["homography"][0].tolist() == pytest.approx([1, 0, 5])
