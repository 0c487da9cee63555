! Prints an exported model's outputs, each with its derivatives, for the inputs that it is given.
!
!   hpcnn export runs/flow model.c
!   cc -O2 -c model.c
!   gfortran examples/call_model.f90 model.o -o call_model
!   ./call_model 0.1 25000 ...
program call_model
  use, intrinsic :: iso_c_binding, only: c_double, c_int
  implicit none

  interface
    pure integer(c_int) function model_inputs() bind(c)
      import :: c_int
    end function

    pure integer(c_int) function model_outputs() bind(c)
      import :: c_int
    end function

    pure subroutine model_predict(x, y, rows) bind(c)
      import :: c_double, c_int
      real(c_double), intent(in) :: x(*)  ! (inputs, rows)
      real(c_double), intent(out) :: y(*)  ! (outputs, rows)
      integer(c_int), value :: rows
    end subroutine

    pure subroutine model_jacobian(x, jacobian, rows) bind(c)
      import :: c_double, c_int
      real(c_double), intent(in) :: x(*)
      real(c_double), intent(out) :: jacobian(*)  ! (inputs, outputs, rows)
      integer(c_int), value :: rows
    end subroutine
  end interface

  real(c_double), allocatable :: x(:), y(:), jacobian(:, :)
  character(len=64) :: word
  integer :: i

  allocate (x(model_inputs()), y(model_outputs()), jacobian(model_inputs(), model_outputs()))
  if (command_argument_count() /= size(x)) error stop 'give a number for each input in model.h'
  do i = 1, size(x)
    call get_command_argument(i, word)
    read (word, *) x(i)
  end do

  call model_predict(x, y, 1_c_int)
  call model_jacobian(x, jacobian, 1_c_int)

  do i = 1, size(y)
    print '(*(es17.8e3))', y(i), jacobian(:, i)
  end do
end program
