import socket

import pytest
from huggingface_hub import constants
from transformers import AutoModel, AutoProcessor

import hf_plangen
from hf_plangen.hub.pinned_backbones import clamp_hub_timeouts


@pytest.mark.parametrize("name", ["ggp-general", "dyploc-cmv", "claim-detector", "concept-expander"])
def test_cached_backbone_loads_with_no_request(name, monkeypatch, tmp_path):
    def load_checkpoint():
        if name == "claim-detector":
            return hf_plangen.ClaimDetector.from_pretrained().model
        if name == "concept-expander":
            return hf_plangen.ConceptExpander.from_pretrained().backbone.model
        AutoProcessor.from_pretrained(hf_plangen.checkpoint(name))
        return AutoModel.from_pretrained(hf_plangen.checkpoint(name))

    load_checkpoint()
    requests = []
    monkeypatch.setattr("httpx2.Client.send", lambda _, request, **options: requests.append(request.url))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: requests.append(address))
    model = load_checkpoint()
    assert requests == []
    model.config.save_pretrained(tmp_path)
    assert "snapshots" not in (tmp_path / "config.json").read_text()


def test_clamp_hub_timeouts_keeps_milliseconds_within_32_bits(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 30)
    clamp_hub_timeouts()
    assert 1000 * constants.HF_HUB_ETAG_TIMEOUT < 2**31
    assert constants.HF_HUB_DOWNLOAD_TIMEOUT == 30
