// Package keyfile reads the file that a command's --key-file names:
//
//	# The first key writes. The others only read.
//	2 <64 hexadecimal digits, or 32 bytes in base64>
//	1 <the same>  # until March
//
// No error repeats anything from the file but a key's id and a line's number.
package keyfile

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/walchan/walchan/internal/envelope"
)

// maxSize is room for over ten thousand keys.
const maxSize = 1 << 20

// Read returns the keys in a file, in order. There is at least one.
func Read(path string) ([]envelope.Key, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	keys, err := Parse(f)
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return keys, nil
}

// Parse is [Read] for a stream. A fault in the text wraps [envelope.ErrBadKey].
func Parse(r io.Reader) ([]envelope.Key, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("%w: the file is over 1 MiB", envelope.ErrBadKey)
	}
	var keys []envelope.Key
	for i, line := range strings.Split(lineEnds.Replace(string(text)), "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		key, err := parseKey(fields)
		if err != nil {
			return nil, fmt.Errorf("%w on line %d: %w", envelope.ErrBadKey, i+1, err)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%w: the file holds none", envelope.ErrBadKey)
	}
	if err := envelope.CheckKeys(keys); err != nil {
		return nil, err
	}
	return keys, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parseKey drops the errors of strconv and hex, which quote their input.
func parseKey(fields []string) (key envelope.Key, _ error) {
	if len(fields) != 2 {
		return key, errors.New(`want an id, a space and a secret, as from: echo "1 $(openssl rand -hex 32)"`)
	}
	id, err := strconv.ParseUint(fields[0], 10, 32)
	if err != nil {
		return key, errors.New("the id comes first, and is a number from 0 to 4294967295")
	}
	key.ID = uint32(id)
	decode := base64.StdEncoding.DecodeString
	if len(fields[1]) == hex.EncodedLen(len(key.Secret)) {
		decode = hex.DecodeString
	}
	secret, err := decode(fields[1])
	if err != nil || len(secret) != len(key.Secret) {
		return key, errors.New("the secret is 32 bytes, as 64 hexadecimal digits or 44 characters of base64")
	}
	copy(key.Secret[:], secret)
	return key, nil
}
