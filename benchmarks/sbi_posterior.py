"""sbi's side of against_sbi.py. It runs in an environment of its own, which has sbi and not pymethis."""

import sys
import time

import numpy as np
import torch
from sbi.inference import NPE
from sbi.utils import BoxUniform

torch.set_num_threads(1)
torch.manual_seed(1)
given = {name: torch.tensor(values, dtype=torch.float32) for name, values in np.load(sys.argv[1]).items()}
start = time.process_time()
inference = NPE(BoxUniform(given["low"], given["high"]), show_progress_bars=False, tracker=None)
flow = inference.append_simulations(given["parameters"], given["statistics"]).train()
seconds = time.process_time() - start
with torch.no_grad():
    densities = flow.log_prob(given["test_parameters"][None], given["test_statistics"])[0]
    draws = flow.sample((4000,), given["targets"]).swapaxes(0, 1)
np.savez(sys.argv[2], seconds=seconds, densities=densities.numpy(), draws=draws.numpy())
