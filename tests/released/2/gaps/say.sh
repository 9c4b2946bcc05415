#!/bin/sh
line_1=7919
line_2=1757
line_3=1460
line_4=7028
line_5=8488
line_6=5840
line_7=9057
line_8=8166
line_9=3167
line_10=4033
line_11=791
line_12=3414
line_13=1929
line_14=6309
line_15=6581
line_16=2745
line_17=4774
line_18=2695
line_19=6481
line_20=6159
line_21=1729
line_22=3164
line_23=491
line_24=3683
line_25=2767
echo "second, $PARAM_who" > "$OUTBOX/said.txt"
head -c 100000 /dev/zero > "$OUTBOX/large.bin"
echo 'CUDA error at vectorAdd.cu:91 code=77(cudaErrorIllegalAddress) "cudaDeviceSynchronize()"'
