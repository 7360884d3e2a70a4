import numpy as np
import pytest

import recjax as rj
from tests.events import rows

tfds = pytest.importorskip("tensorflow_datasets")
pytest.importorskip("array_record")
RATINGS = [(196, 242, 3.0, 881250949), (186, 302, 5.0, 891717742), (196, 302, 1.0, 878887116)]


class Films(tfds.core.GeneratorBasedBuilder):
    """Made-up ratings under the field names of TFDS's MovieLens."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        fields = {
            **dict.fromkeys(["user_id", "movie_id", "movie_title"], np.str_),
            **{"user_rating": np.float32, "timestamp": np.int64, "user_gender": np.bool_},
            "movie_genres": tfds.features.Sequence(
                tfds.features.ClassLabel(names=["Crime", "War"])
            ),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(fields))

    def _split_generators(self, manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for number, (user, item, rating, time) in enumerate(RATINGS):
            film = {"movie_title": f"Café {item}", "movie_genres": [0, 1][item == 302 :]}
            ids = {"user_id": str(user), "movie_id": str(item), "user_gender": user == 196}
            yield number, {**ids, **film, "user_rating": rating, "timestamp": time}


def test_a_prepared_set_is_read_with_its_features_and_then_from_the_cache(tmp_path):
    builder = Films(data_dir=tmp_path, file_format="array_record")
    with pytest.raises(rj.RecjaxError, match="no prepared data set"):
        rj.datasets.from_tfds(builder)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    for name in ("films", builder, builder.data_dir):
        data = rj.datasets.from_tfds(name, data_dir=tmp_path)
        assert sorted(rows(data)) == sorted(RATINGS)
    assert data.item_features.loc[242].tolist() == ["Café 242", ["Crime", "War"]]
    assert data.user_features["user_gender"].to_dict() == {186: 0, 196: 1}
    assert len(rj.datasets.from_tfds(builder, "train[1:]")) == 2
    with pytest.raises(rj.RecjaxError, match="has the splits"):
        rj.datasets.from_tfds(builder, "test")
    for records in tmp_path.rglob("*.array_record*"):
        records.unlink()
    assert len(rj.datasets.from_tfds(builder)) == 3
