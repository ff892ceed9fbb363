import pytest

from grdpg_gpu import InputError
from grdpg_gpu.readers.lists import read_positions


@pytest.mark.parametrize(
    "text",
    [
        "x1,x2\n0.5,0.1\n0.4,0.2\n",
        "x1, x2\n0.5, 0.1\n0.4, 0.2\n",
        'x1, "x2"\n0.5, 0.1\n0.4, 0.2\n',
        "Title\n\nx1;x2\n0,5;0,1\n0,4;0,2\n",
        "# x1 x2\n5e-1 1e-1\n4e-1 2e-1\n",
        ",x0,x1\n0,0.5,0.1\n1,0.4,0.2\n",
        '\ufeff"X_2","node","X_1"\r\n0.1,a,0.5\r\n0.2,b,0.4\r\n',
    ],
)
def test_every_coordinate_is_read_however_it_is_headed(tmp_path, text):
    (path := tmp_path / "x.csv").write_bytes(text.encode())
    assert read_positions(path).tolist() == [[0.5, 0.1], [0.4, 0.2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x1,x3\n0.5,0.1\n", "each once"),
        ("x1,x1\n0.5,0.1\n", "each once"),
        ("x1,x2\n0.5,0.1\n0.4,\n", "line 3: the coordinate x2 is missing"),
        ("x1,x2\n", "no positions"),
        ("", "headed x1"),
    ],
)
def test_no_coordinate_is_dropped_in_silence(tmp_path, text, message):
    (path := tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_positions(path)
