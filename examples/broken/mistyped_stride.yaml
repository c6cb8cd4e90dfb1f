# The second stride should be 2.
convspec: 1
framework: pytorch
input: [1, 3, 64, 64]
layers:
  - {name: down1, type: conv2d, filters: 16, kernel: 3, stride: 2, padding: 1}
  - {name: down2, type: conv2d, filters: 32, kernel: 3, stride: 3, padding: 1}
  - {name: up, type: upsample, scale: 2}
  - {name: join, type: concat, from: [down1, up]}
