MEMORY {
  FLASH : ORIGIN = 0x08000000, LENGTH = 1M
  /* DTCM: fast, never cached, and out of the reach of DMA1. */
  STACK : ORIGIN = 0x20000000, LENGTH = 56K
  RAM   : ORIGIN = 0x2000E000, LENGTH = 72K
  /* AXI SRAM. The MPU keeps the first part out of the cache. */
  DMA   : ORIGIN = 0x24000000, LENGTH = 64K
  BULK  : ORIGIN = 0x24010000, LENGTH = 256K
}

INCLUDE sections.x
