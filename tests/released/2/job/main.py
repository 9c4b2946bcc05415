import json
import os
from array import array

from upmass_onboard import files, gpu, nn, record

x = gpu.to_device(array("f", files.load(os.environ["CAPTURE"], "uint8").copy_to_host()))
gpu.kernel("scale")[1, 64](x, float(record.parameter("gain")))
weigh = gpu.kernel("weigh")
with open("tables/taps.json") as taps:
    weigh.set_constant("taps", array("f", json.load(taps)))
weigh[1, 128](x, int(record.parameter("count")))
gpu.kernel("add")(x, x, x)
scores = nn.load("tiny")(x.reshape(1, 1, 8, 8)).copy_to_host()

rows = list(enumerate([*x.copy_to_host()[:2], *scores]))
record.figure("first", rows[0][1], os.environ["UNIT"])
record.table("answers", ["number", "value"], rows)
with open("answers.csv", "w") as answers:
    answers.writelines(f"{number},{value:.5f}\n" for number, value in rows)
