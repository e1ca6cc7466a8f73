"""tiny_qwen.py TOKENIZER FOLDER writes a tiny Qwen3 with random weights."""
import shutil
import sys

import torch
from transformers import Qwen3Config, Qwen3ForCausalLM

tokenizer, folder = sys.argv[1:]
torch.manual_seed(0)
config = Qwen3Config(
    vocab_size=151669, hidden_size=32, intermediate_size=64, num_hidden_layers=1,
    num_attention_heads=1, num_key_value_heads=1, head_dim=32, max_position_embeddings=4096,
    eos_token_id=151645, bos_token_id=151643, initializer_range=0.2, tie_word_embeddings=False,
)
Qwen3ForCausalLM(config).save_pretrained(folder)
for name in ("tokenizer.json", "tokenizer_config.json"):
    shutil.copy(f"{tokenizer}/{name}", folder)
