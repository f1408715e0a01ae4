import pytest
import torch

from flead_common.learning.fitting import logits_of
from flead_common.learning.network import Base, Network
from flead_common.learning.speedups.activation_cache import ActivationCache
from flead_common.study.training_config import TrainingConfig
from tests.support.tiny import ARCHITECTURES, LABELS, save_encoder


@pytest.mark.parametrize("shares_keys", [True, False])
def test_texts_shorter_and_longer_than_the_buckets_get_the_stock_logits(shares_keys, tmp_path, monkeypatch):
    config = {**ARCHITECTURES["deberta-v2"], "position_buckets": 16, "share_att_key": shares_keys}
    monkeypatch.setitem(ARCHITECTURES, "deberta-v2", config)
    base = Base("text_classification", save_encoder(tmp_path, "deberta-v2"), "", LABELS)
    quick, stock = Network(base, TrainingConfig(), cache=ActivationCache()), Network(base, TrainingConfig())
    for words in (1, 14, 5, 40, 9):
        items = [(" ".join(["the", "great", "film"][at % 3] for at in range(words)),)]
        torch.testing.assert_close(logits_of(quick, items), logits_of(stock, items))
    assert quick.model.base_model.encoder.layer[-1].attention.self.pos_ebd_size == 11
