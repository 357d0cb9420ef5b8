package libpq

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgservicefile"
)

// ServiceFile is the path of the user's own file of services.
func (e Environment) ServiceFile() string {
	return cmp.Or(e["PGSERVICEFILE"], filepath.Join(e.home(), ".pg_service.conf"))
}

// Service returns a service's settings, which override the variables. It returns nil for no name.
func (e Environment) Service(name string) (Settings, error) {
	if name == "" {
		return nil, nil
	}
	paths := []string{e.ServiceFile()}
	if dir := e["PGSYSCONFDIR"]; dir != "" {
		paths = append(paths, filepath.Join(dir, "pg_service.conf"))
	}
	for _, path := range paths {
		file, err := pgservicefile.ReadServicefile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		// As in libpq, the first section of that name counts.
		if i := slices.IndexFunc(file.Services, func(s *pgservicefile.Service) bool { return s.Name == name }); i >= 0 {
			return file.Services[i].Settings, nil
		}
	}
	return nil, fmt.Errorf("the service %q is not in %s; set PGSERVICEFILE to the file that has it", name, strings.Join(paths, " or "))
}
