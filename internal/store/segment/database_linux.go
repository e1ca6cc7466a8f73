package segment

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func openDatabase(file *os.File) (database, error) {
	m := &mirror{disk: linuxFile{file}}
	err := m.open()
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // a seccomp filter forbids memfd_create
		return openMapped(file)
	}
	if err == nil {
		// This is the lock that bbolt takes. Only a passing call of Locked can hold it up.
		err = fileCall("flock", file, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX) })
	}
	if err != nil {
		m.close()
	}
	return m, err
}

func createInMemory() (*os.File, error) {
	const name = "tokentape-segment"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_NOEXEC_SEAL)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "memfd:"+name), nil
}

type linuxFile struct{ *os.File }

func (f linuxFile) syncData() error { return fileCall("fdatasync", f.File, unix.Fdatasync) }

func fileCall(name string, file *os.File, call func(fd int) error) error {
	for {
		switch err := call(int(file.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &os.PathError{Op: name, Path: file.Name(), Err: err}
		}
	}
}

// Locked reports whether a writer holds the file. None takes up a file again
// once it has let go.
func Locked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}
