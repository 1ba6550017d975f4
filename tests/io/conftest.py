import pytest

from tests.io.helpers import data


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(saved_as))
        return data(tmp_path / "data.csv", **options).table({}).reset_index(drop=True)

    return read
