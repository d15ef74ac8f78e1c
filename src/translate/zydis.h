/* zydis.h: the one decoder, for the files that turn Zydis's answers into our own terms. */
#pragma once

#include <Zydis/Zydis.h>

const ZydisDecoder *zydis_decoder(void);
