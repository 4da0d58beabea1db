package fuzz

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	page        = 4 << 10
	headerSize  = 64
	frameHeader = 16
	trailerSize = 40
	sealBit     = 1 << 31
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// endWithChecksum makes b's last four bytes the checksum of the rest.
func endWithChecksum(b []byte) {
	le.PutUint32(b[len(b)-4:], crc32.Checksum(b[:len(b)-4], castagnoli))
}

func fixHeaders(segment []byte) {
	if len(segment) >= 2*headerSize {
		endWithChecksum(segment[:headerSize])
		endWithChecksum(segment[len(segment)-headerSize:])
	}
}

// fixFrames gives a tag and a checksum to each frame that the lengths lead to, up to
// the first without a tag or a length. It returns the payloads before any seal.
func fixFrames(segment []byte) (payloads [][]byte) {
	if len(segment) < 2*headerSize {
		return nil
	}
	start, salt := le.Uint64(segment[16:]), le.Uint64(segment[24:])
	area, sealed := segment[:len(segment)-headerSize], false
	for at := headerSize; at+frameHeader <= len(area); {
		word := le.Uint32(area[at+8:])
		length := int(word &^ sealBit)
		if area[at] == 0 && word == 0 || length > len(area)-at-frameHeader {
			break
		}
		frame, position := area[at:at+frameHeader+length], start+uint64(at)
		le.PutUint32(frame, (uint32(salt)^uint32(position>>2))<<8|0xF9)
		le.PutUint32(frame[4:], crc32.Update(uint32(salt>>32)^uint32(position)^uint32(position>>32), castagnoli, frame[8:]))
		if sealed = sealed || word&sealBit != 0; !sealed {
			payloads = append(payloads, frame[frameHeader:])
		}
		at += (len(frame) + 7) &^ 7
	}
	return payloads
}

func fixRegion(region []byte) {
	if len(region) < trailerSize {
		return
	}
	trailer := region[len(region)-trailerSize:]
	if length := le.Uint64(trailer[8:]); length <= uint64(len(region)-trailerSize) {
		le.PutUint32(trailer[16:], crc32.Checksum(region[:length], castagnoli))
	}
	endWithChecksum(trailer[:24])
	endWithChecksum(trailer[24:])
}
