"""tiny_qwen.py TOKENIZER FOLDER tiny|mid writes a small Qwen3 with random weights."""
import shutil
import sys

import torch
from transformers import Qwen3Config, Qwen3ForCausalLM

tokenizer, folder, size = sys.argv[1:]
feed_forward, layers = {"tiny": (64, 1), "mid": (8192, 6)}[size]
torch.manual_seed(0)
config = Qwen3Config(
    vocab_size=151669, hidden_size=32, intermediate_size=feed_forward, num_hidden_layers=layers,
    num_attention_heads=1, num_key_value_heads=1, head_dim=32, max_position_embeddings=4096,
    eos_token_id=151645, bos_token_id=151643, initializer_range=0.2, tie_word_embeddings=False,
)
Qwen3ForCausalLM(config).save_pretrained(folder)
for name in ("tokenizer.json", "tokenizer_config.json"):
    shutil.copy(f"{tokenizer}/{name}", folder)
