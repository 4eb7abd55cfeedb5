/* The stack starts its memory, so an overflow faults and overwrites nothing. */
_stack_end = ORIGIN(STACK);
_stack_start = ORIGIN(STACK) + LENGTH(STACK);

SECTIONS {
  .stack (NOLOAD) : { . += LENGTH(STACK); } > STACK
  .bulk (NOLOAD) : { *(.bulk) } > BULK
  .dma (NOLOAD) : { *(.dma) } > DMA
  /* Names the chip for `fluomix device flash`. It is not loaded. */
  .fluomix_chip 0 (INFO) : { KEEP(*(.fluomix_chip)) }
} INSERT AFTER .got;
