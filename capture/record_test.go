package capture

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

// scramble gives every field under v a random value, so that one which is added
// to Exchange and not to the record fails the test.
func scramble(random *rand.Rand, v reflect.Value) {
	switch v.Interface().(type) {
	case time.Time:
		if random.IntN(10) > 0 {
			v.Set(reflect.ValueOf(epoch.Add(time.Duration(random.Int64N(2e12) - 1e12))))
		}
		return
	case time.Duration:
		// Few values, so that events often have the time of a chunk.
		v.SetInt(int64(random.IntN(8)-1) * 1001 * int64(time.Microsecond))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			scramble(random, field)
		}
	case reflect.Pointer:
		if random.IntN(2) > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			scramble(random, v.Elem())
		}
	case reflect.Slice:
		if n := random.IntN(6); n > 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			for i := range n {
				scramble(random, v.Index(i))
			}
		}
	case reflect.String:
		v.SetString(string(noise(byte(random.Uint32()), random.IntN(4)*100)))
	case reflect.Bool:
		v.SetBool(random.IntN(2) > 0)
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(random.Uint64()) >> random.IntN(64))
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(random.Uint64())
	default:
		panic("cannot scramble a " + v.Type().String())
	}
}

func scrambled(seed int) *Exchange {
	x := new(Exchange)
	scramble(rand.New(rand.NewPCG(uint64(seed), 7)), reflect.ValueOf(x).Elem())
	x.Number = uint64(seed)
	return x
}

func TestEveryFieldComesBack(t *testing.T) {
	const count = 1000
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	for n := range count {
		w.Write(scrambled(n))
	}
	must(t, w.Close())
	got := collect(t, open(t, dir), allBodies)
	if len(got) != count {
		t.Fatalf("read %d of %d", len(got), count)
	}
	wantOrdered(t, got)
	for _, x := range got {
		wantEqual(t, x, scrambled(int(x.Number)))
	}
}

func TestEdgesOfTimesAndBodies(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	w.Write(&Exchange{Request: Request{Body: []byte{}}, Reply: Reply{Head: time.Nanosecond, End: 2999 * time.Nanosecond}})
	must(t, w.Close())
	wantEqual(t, collect(t, open(t, dir), allBodies)[0],
		&Exchange{Request: Request{Body: []byte{}}, Reply: Reply{Head: time.Microsecond, End: 2 * time.Microsecond}})
}

func recordOf(x *Exchange) encoder {
	var record encoder
	record.exchange(x, new(bodies))
	return record
}

func TestFieldsOfALaterReleaseArePassedOver(t *testing.T) {
	want := numbered(1)
	want.Request.Body, want.Reply.Body = nil, nil
	got, _, err := new(decoder).exchange(append(recordOf(want), "a later field"...), want.Start.UnixNano())
	must(t, err)
	wantEqual(t, got, want)
}

// FuzzRecord reaches the decoder with what the checksums would keep from it.
func FuzzRecord(f *testing.F) {
	for seed := range 8 {
		f.Add([]byte(recordOf(scrambled(seed))))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		x, _, err := new(decoder).exchange(record, epoch.UnixNano())
		if err != nil {
			return
		}
		if items := len(x.Reply.Chunks) + len(x.Reply.Events) + len(x.Request.Header) + len(x.Reply.Header); items > len(record) {
			t.Fatalf("%d bytes became %d items", len(record), items)
		}
		if _, _, err := new(decoder).exchange(recordOf(x), epoch.UnixNano()); err != nil {
			t.Fatalf("what was read cannot be stored again: %v", err)
		}
	})
}
