package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// ErrUnavailable reports that this machine lacks a program needed to run Kafka.
var ErrUnavailable = errors.New("cannot run Kafka here")

// Installation is a release of Kafka and the Java that runs it.
type Installation struct {
	Version Version

	java  string // the executable
	libs  string // the folder of jars
	cache string // where class-data archives go
}

// Install finds Kafka: in KAFKA_HOME if that is set, and otherwise in the user's
// cache folder, fetching the release KMOVE_KAFKA_VERSION (default 4.4.0) with
// Maven the first time. It tells notify before anything slow.
func Install(ctx context.Context, notify func(string)) (*Installation, error) {
	java, err := findJava()
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	in := &Installation{java: java, cache: filepath.Join(cache, "kmove")}
	if err := os.MkdirAll(in.cache, 0o755); err != nil {
		return nil, err
	}
	if home := os.Getenv("KAFKA_HOME"); home != "" {
		in.libs = filepath.Join(home, "libs")
		if in.Version, err = versionOfJars(in.libs); err != nil {
			return nil, fmt.Errorf("KAFKA_HOME: %w; point it at an unpacked Kafka release, or unset it", err)
		}
		return in, nil
	}
	in.Version = defaultVersion
	if v := os.Getenv("KMOVE_KAFKA_VERSION"); v != "" {
		if in.Version, err = parseVersion(v); err != nil {
			return nil, fmt.Errorf("KMOVE_KAFKA_VERSION: %w", err)
		}
	}
	in.libs = filepath.Join(in.cache, "kafka-"+in.Version.String())
	if err := in.fetch(ctx, notify); err != nil {
		return nil, err
	}
	return in, nil
}

func findJava() (string, error) {
	name := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		name = filepath.Join(home, "bin", name)
	}
	java, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: %w; install Java 17 or later", ErrUnavailable, err)
	}
	// macOS has a java even without a runtime, which only explains where to get one.
	if out, err := exec.Command(java, "-version").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s does not run (%s); install Java 17 or later", ErrUnavailable, java, strings.TrimSpace(string(out)))
	}
	return filepath.EvalSymlinks(java)
}

var serverJar = regexp.MustCompile(`^kafka_[\d.]+-(\d+\.\d+\.\d+).*\.jar$`)

func versionOfJars(libs string) (Version, error) {
	entries, err := os.ReadDir(libs)
	if err != nil {
		return Version{}, err
	}
	for _, e := range entries {
		if m := serverJar.FindStringSubmatch(e.Name()); m != nil {
			return parseVersion(m[1])
		}
	}
	return Version{}, fmt.Errorf("no Kafka server jar in %s", libs)
}

// The jars bring no logger of their own, hence slf4j-simple.
const pom = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>kmove</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>%[1]s</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>%[1]s</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
`

// fetch fills in.libs unless it exists. The folder appears by a rename, so it
// is whole or absent however an earlier fetch ended.
func (in *Installation) fetch(ctx context.Context, notify func(string)) error {
	if exists(in.libs) {
		return nil
	}
	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("%w: %w; install Maven, or set KAFKA_HOME to an unpacked Kafka release", ErrUnavailable, err)
	}
	lock, err := takeLock(ctx, filepath.Join(in.cache, "fetch.lock"), func() { notify("waiting for another process to fetch Kafka") })
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if exists(in.libs) {
		return nil
	}

	notify(fmt.Sprintf("fetching Kafka %s into %s", in.Version, in.libs))
	work := in.libs + ".partial"
	defer func() { _ = os.RemoveAll(work) }()
	if err := emptyDir(work); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), fmt.Appendf(nil, pom, in.Version), 0o644); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, mvn, "--batch-mode", "--quiet", "--strict-checksums",
		"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
		"-DincludeScope=runtime", "-DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j", "-DoutputDirectory=libs")
	cmd.Dir = work
	if err := succeed(cmd); err != nil {
		return fmt.Errorf("fetching Kafka %s with Maven: %w", in.Version, cmp.Or(ctx.Err(), err))
	}
	return os.Rename(filepath.Join(work, "libs"), in.libs)
}

// takeLock locks path until the result is closed, calling waiting if it has to wait.
func takeLock(ctx context.Context, path string, waiting func()) (io.Closer, error) {
	// Reading is enough to lock, and works on a file that another user made.
	flag := os.O_RDONLY
	if !exists(path) {
		flag |= os.O_CREATE
	}
	lock := flock.New(path, flock.SetFlag(flag), flock.SetPermissions(0o644))
	ok, err := lock.TryLock()
	if !ok && err == nil {
		waiting()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	return lock, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func emptyDir(path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.Mkdir(path, 0o700)
}
